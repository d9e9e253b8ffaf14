"""Writes legacy programs by hand, for what no Paddle at hand would write."""

import numpy as np

from pirlite.formats.paddle.weights import write_weights
from pirlite.formats.paddle_legacy.description import Kind, Reference
from pirlite.formats.paddle_legacy.schema import program_message

CODES = {"bool": 0, "int32": 2, "int64": 3, "float32": 5, "float64": 6, "int8": 21}
_FIELDS = {
    int: (0, "int"),
    float: (1, "float"),
    str: (2, "string"),
    bool: (6, "bool"),
    Reference: (13, "variable"),
    (int,): (3, "ints"),
    (float,): (4, "floats"),
}


class Legacy:
    """In `op`, a keyword in capitals is an input slot, and `to` is `Out` or a dict of slots."""

    def __init__(self, version=2006002):
        self.message, self.weights = program_message()(), {}
        self.message.version.number = version
        self.block = self.message.blocks.add()
        self.declared = set()

    def declare(self, name, shape=(), dtype="float32", kind=Kind.TENSOR, persistable=False):
        if name not in self.declared:
            self.declared.add(name)
            variable = self.block.variables.add(name=name.encode(), persistable=persistable)
            variable.type.kind = kind
            element = (variable.type.array if kind == Kind.ARRAY else variable.type.tensor).element
            element.dtype = CODES[dtype]
            element.sizes.extend(shape)

    def feed(self, name, shape, dtype="float32"):
        self.declare(name, shape, dtype)
        self.op("feed", name, col=sum(op.type == b"feed" for op in self.block.ops))
        return self

    def weight(self, name, array, declared=None):
        self.weights[name] = array = np.asarray(array)
        self.declare(name, array.shape, declared or array.dtype.name, persistable=True)
        return self

    def fetch(self, *names):
        for column, name in enumerate(names):
            self.op("fetch", {}, X=name, col=column)
        return self

    def op(self, type, to, **given):
        op = self.block.ops.add(type=type.encode())
        for slot, names in ({"Out": to} if isinstance(to, str) else to).items():
            op.outputs.add(name=slot.encode(), variables=names.encode().split())
            for name in names.split():
                self.declare(name)
        for key, value in given.items():
            if key[0].isupper() and isinstance(value, str):
                op.inputs.add(name=key.encode(), variables=value.encode().split())
            else:
                _add_attribute(op, key, value)
        return self

    def with_body(self, type, fill, **given):
        """`fill` adds the ops of the body. What they write first belongs to the body."""
        self.op(type, {}, **given, sub_block=len(self.message.blocks))
        outer, self.block = self.block, self.message.blocks.add()
        fill()
        self.block = outer
        return self

    def save(self, folder, program="model.pdmodel", weights="model.pdiparams"):
        """Without a name for the weights, each gets a file of its own."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / program).write_bytes(self.message.SerializeToString())
        separate = {name: {name: x} for name, x in self.weights.items()}
        for name, group in ({weights: self.weights} if weights else separate).items():
            if group:
                (folder / name).parent.mkdir(exist_ok=True)
                with (folder / name).open("wb") as file:
                    write_weights(file, group)
        return folder


def _add_attribute(op, name, value):
    kind, field = _FIELDS[(type(value[0]),) if type(value) is list else type(value)]
    value = value.name if isinstance(value, Reference) else value
    value = value.encode() if isinstance(value, str) else value
    op.attributes.add(name=name.encode(), kind=kind, **{field: value})
