"""This module translates a legacy program to `pd_op`.

A legacy variable is a name that ops write again and again. The reader keeps the value that each
name has now, which gives SSA. Declared types are only hints, so all types are inferred.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pirlite.builder.builder import Builder
from pirlite.dialects.pd_op.io import Data
from pirlite.formats.paddle_legacy import control_flow, converters  # noqa: F401
from pirlite.formats.paddle_legacy.description import BlockDesc, Kind, OpDesc, ProgramDesc, VarDesc
from pirlite.formats.paddle_legacy.operation import CONVERTERS, Convert, Operation
from pirlite.formats.paddle_legacy.renaming import converter_of_a_users_op
from pirlite.ir import location
from pirlite.ir.program import Program
from pirlite.ir.registry import OPS, is_built_in
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import Array
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.limits import expect_within
from pirlite.runtime.tensor_type import Size, TensorType

_PORTS = "feed", "fetch"
_ON_SEQUENCES = ("sequence_", "lod_", "lstm", "gru", "crf_decoding", "beam_search", "ctc_align")
_FIXING_CHANNELS = "conv2d", "depthwise_conv2d", "conv3d", "batch_norm"
_EVER_MORE_AXES: list[Callable[[Value, int], bool]] = [
    lambda x, axis: False,
    lambda x, axis: axis == x.ndim - 1 and x.dtype.kind == "i",
    lambda x, axis: axis == x.ndim - 1,
    lambda x, axis: True,
]
"""The `Operation.is_held` policies to try in turn, from fixing no sizes to fixing all."""


class SideResult(NamedTuple):
    """Marks a variable that its op fills only in training, such as dropout's mask."""

    slot: str
    op_type: str


def _converter(type: str) -> Convert | None:
    own = OPS.get(f"pd_op.{type}") or OPS.get(f"custom_op.{type}")
    is_a_users = own and not is_built_in(own)
    return converter_of_a_users_op(own) if own and is_a_users else CONVERTERS.get(type)


def unsupported_ops(desc: ProgramDesc) -> Counter[str]:
    types = (op.type for op in desc.block.walk())
    return Counter(type for type in types if type not in _PORTS and not _converter(type))


def expect_runnable(desc: ProgramDesc) -> None:
    """Raises if the program is a training program or has unsupported ops."""
    if not desc.ports("fetch"):
        raise PirliteError(
            "this is a training program, which names no outputs; export the model for inference, "
            "with `paddle.jit.save` or `save_inference_model`"
        )
    if missing := unsupported_ops(desc):
        listed = ", ".join(f"{name} ({count})" for name, count in sorted(missing.items()))
        is_on_sequences = any(type.startswith(_ON_SEQUENCES) for type in missing)
        advice = ". pirlite does not run models that work on LoD sequences" * is_on_sequences
        raise PirliteError(f"unsupported ops, with their counts: {listed}{advice}")


def input_types(desc: ProgramDesc) -> dict[str, TensorType]:
    """Returns the inputs' types, with every size unknown except channels that weights fix.

    Paddle accepts any sizes, whatever the file declares.
    """
    types = {}
    for name in desc.ports("feed"):
        declared = desc.block.variables[name].type
        sizes: list[Size] = [None] * declared.rank
        first = next((op for op in desc.block.ops if name in op.reads), None)
        if first and first.type in _FIXING_CHANNELS and declared.rank > 1:
            layout = first.attributes.get("data_format") or first.attributes.get("data_layout")
            axis = -1 if str(layout).endswith("C") else 1
            sizes[axis] = declared.shape[axis]
        types[name] = declared.with_shape(sizes)
    return types


def read_program(desc: ProgramDesc, weights: Mapping[str, Array], file_name: str) -> Program:
    reader = LegacyReader(desc, file_name)
    program, b = reader.program, reader.b
    with program.from_origin(location.named(file_name)):
        for name, type in input_types(desc).items():
            usual = reader.declared(name).shape
            reader.values[name] = b.op(Data, name, type.shape, type.dtype, usual_shape=usual)
        parameters = {name: program.add_parameter(name, x) for name, x in weights.items()}
        reader.values |= parameters
        reader.read(desc.block)
        for name, parameter in parameters.items():  # Paddle keeps what a call writes to a weight
            if reader.value(name) != parameter and parameter.users:
                b.set_parameter(reader.value(name), name)
        for column, name in enumerate(desc.ports("fetch")):
            b.fetch(reader.value(name), f"{name}.{column}" if name in program.outputs else name)
    # Constants have become arguments of their users, and a file may have weights that no op reads.
    for op in reversed(program.walk()):
        program.erase_if_dead(op)
    return program


class LegacyReader:
    """Converts legacy blocks, tracking the current value of each variable."""

    def __init__(self, desc: ProgramDesc, file_name: str) -> None:
        self.desc, self.release, self.file_name = desc, desc.release, file_name
        self.program = Program()
        self.b: Any = Builder(self.program)
        self.values: dict[str, Value | SideResult] = {}
        self.guesses_ranks = False
        self.placeholders: set[Value] = set()
        """The values that only stand in for a variable which has not been set."""
        self.readers = Counter(name for op in desc.block.walk() for name in op.own_reads)
        """How many ops read each variable."""
        self._blocks: list[BlockDesc] = []
        self._count = 0

    def value(self, name: str) -> Value:
        value = self.values.get(name)
        if isinstance(value, SideResult):
            raise PirliteError(f"it reads {value.slot} of {value.op_type}, which only training has")
        if value is None:
            raise PirliteError(f"the variable {name!r} is read before it is set")
        return value

    def declared(self, name: str) -> VarDesc:
        for block in (*reversed(self._blocks), self.desc.block):
            if name in block.variables:
                return block.variables[name]
        raise PirliteError(f"the variable {name!r} is not declared")

    def read(self, block: BlockDesc) -> None:
        self._count += len(block.ops)  # a loop's body is read until its types settle
        expect_within("OPS", self._count, "with each reading of its loops, the program")
        self._blocks.append(block)
        try:
            self._create_arrays(block)
            for op in block.ops:
                if op.type not in _PORTS:
                    origin = location.named(f"op {op.number} ({op.type}) of {self.file_name}")
                    with self.program.from_origin(origin), self.program.adding(op.type):
                        self._convert(op)
        finally:
            self._blocks.pop()

    def _create_arrays(self, block: BlockDesc) -> None:
        """Creates the block's tensor arrays. No legacy op does: they start out empty."""
        for name, variable in block.variables.items():
            if variable.kind == Kind.ARRAY and self.readers[name]:
                element = self.desc.element_types[name]
                self.values[name] = self.b.create_array([None] * element.rank, element.dtype)

    def _results(self, desc: OpDesc) -> Any:
        """Runs the op's converter, retrying with more sizes fixed to their declared values.

        Some ops need a static size, such as the length of a shape.
        """
        convert, errors = _converter(desc.type), []
        assert convert
        for is_held in _EVER_MORE_AXES[:1] if desc.body else _EVER_MORE_AXES:
            try:
                with self.program.attempt():
                    results = convert(op := Operation(desc, self, is_held))
            except PirliteError as error:
                errors.append(error)
            else:
                op.expect_all_used()
                return results
        raise errors[0]

    def _convert(self, desc: OpDesc) -> None:
        results = self._results(desc)
        if desc.body:
            return
        results = results if isinstance(results, dict) else {"Out": results}
        for slot, names in desc.outputs.items():
            if slot in results:
                values = results[slot] if isinstance(results[slot], list) else [results[slot]]
                expect(len(names) == len(values), f"{len(values)} results in {slot}", len(names))
                self.values.update(
                    [(x, self._as_declared(desc, x, y)) for x, y in zip(names, values, strict=True)]
                )
            else:  # batch norm's `MeanOut` names a weight, and leaves it as it is
                unset = (x for x in names if x not in desc.reads and x not in self.desc.weights)
                self.values.update(dict.fromkeys(unset, SideResult(slot, desc.type)))

    def _as_declared(self, op: OpDesc, name: str, value: Value) -> Value:
        """Reshapes a scalar to [1] where the file expects it: Paddle had no scalars before 2.5."""
        if not isinstance(value.type, TensorType) or value.ndim:
            return value
        operands = (self.values.get(x) for x in op.reads)
        has_scalars = any(isinstance(x, Value) and x.shape == () for x in operands)
        is_declared_so = self.declared(name).shape == (1,) and op.reads and not has_scalars
        return value.reshape([1]) if self.release < (2, 5) or is_declared_so else value
