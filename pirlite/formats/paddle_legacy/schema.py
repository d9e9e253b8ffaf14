"""This module declares the protobuf fields of a legacy program that inference needs."""

import functools
from typing import Any

from pirlite.formats.protobuf_schema import message_class

# Names are bytes, since protobuf's runtimes disagree on what to do with a string that is not UTF-8.
_MESSAGES = {
    "Program": "1 Block* blocks, 4 Version version, 5 bytes op_version_map",
    "Version": "1 int64 number",
    "Block": "3 Variable* variables, 4 Op* ops",
    "Variable": "1 bytes name, 2 Type type, 3 bool persistable",
    "Type": "1 int32 kind, 3 Dense tensor, 4 Dense array",
    "Dense": "1 Tensor element, 2 int32 lod_level",
    "Tensor": "1 int32 dtype, 2 int64* sizes",
    "Op": "1 Slot* inputs, 2 Slot* outputs, 3 bytes type, 4 Attribute* attributes",
    "Slot": "1 bytes name, 2 bytes* variables",
    "Attribute": """1 bytes name, 2 int32 kind, 3 int32 int, 4 float float, 5 bytes string,
        6 int32* ints, 7 float* floats, 8 bytes* strings, 10 bool bool, 11 bool* bools,
        12 int32 block, 13 int64 long, 14 int32* blocks, 15 int64* longs, 16 double* doubles,
        17 bytes variable, 18 bytes* variables, 19 double double, 20 Scalar scalar,
        21 Scalar* scalars""",
    "Scalar": "1 int32 kind, 2 bool bool, 3 int64 long, 4 double double, 5 Complex complex",
    "Complex": "1 double real, 2 double imag",
}


@functools.cache
def program_message() -> Any:
    return message_class(_MESSAGES)
