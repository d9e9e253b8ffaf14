"""This module builds protobuf classes from a short table of the fields that pirlite reads."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def message_class(messages: Mapping[str, str]) -> Any:
    """Returns the class of the first message in `messages`, which maps names to field lists.

    Each field is its number, its type and its name, as in "1 int64* sizes". A `*` means repeated.
    The descriptor pool is private, so other libraries' message names cannot clash with these.
    """
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="pirlite.proto", syntax="proto2")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for number, type, name in map(str.split, fields.split(",")):
            label = kinds.LABEL_REPEATED if type.endswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            if (type := type.removesuffix("*")) in messages:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{type}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{type.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(next(iter(messages))))
