"""Lowering picks a kernel and a place for each op, and inserts the copies between places."""

import functools
from collections.abc import Sequence

from xdsl.ir import Block

from pirlite.analysis.shape_arithmetic import shape_arithmetic
from pirlite.codegen.registry import ANY, key_of, takes_late_tensors, takes_sizes
from pirlite.devices.backends import NUMPY, backends_at, claims
from pirlite.devices.registry import place_called
from pirlite.dialects.builtin import Combine, Regroup, ShadowOutput, Split
from pirlite.dialects.code_pool import LaunchCode
from pirlite.dialects.custom_engine import EngineOp
from pirlite.dialects.kernel import (
    ENGINE,
    FEED,
    KEPT_AS_THEY_ARE,
    PRINT,
    VIEW,
    CopyToDevice,
    CopyToHost,
    KernelKey,
    KernelOp,
    ShadowFeed,
    ShadowFeedTensors,
    twin_of,
)
from pirlite.dialects.pd_op.creation import Literal
from pirlite.dialects.pd_op.fusion import FusionGroup
from pirlite.dialects.pd_op.io import Data, Fetch, Placing
from pirlite.dialects.pd_op.printing import Print
from pirlite.dialects.pd_op.tensor_arrays import ArrayOp
from pirlite.dialects.rank_guesses import finalize_guesses
from pirlite.engines.registry import find_engine
from pirlite.ir.op import Op, ops_of
from pirlite.ir.program import Program
from pirlite.ir.types import Type, VectorType, tensors_in
from pirlite.ir.value import Value
from pirlite.ir.verifier import verify
from pirlite.passes.grouping import ungroup_all
from pirlite.passes.label_prints import with_prints_labelled
from pirlite.passes.regions import as_its_engines_want_it
from pirlite.runtime.dtypes import kind_of
from pirlite.runtime.errors import PirliteError, reporting_memory
from pirlite.runtime.tensor_type import HOST


def lower(program: Program, place: str = HOST, *, generate: bool = True) -> Program:
    """Pick a kernel and a place for each op, and insert the copies between places.

    No passes run. An op that `place` has no kernel for goes to the CPU.

    Args:
        program: The program to lower. It is not changed.
        place: The device to run on. `list_places` gives the names.
        generate: Whether the CPU may use generated kernels, and not only its NumPy ones.

    Returns:
        A new program of kernel ops, whose types say where each tensor lives. `InterpreterCore`
        runs it.

    Raises:
        PirliteError: If the program is invalid or already lowered, or the place is unknown.

    Examples:
        >>> b = pl.Builder()
        >>> b.fetch(b.relu(b.data("x", [2])), "y")
        >>> pl.InterpreterCore(pl.lower(b.program)).run({"x": [3, -1]})["y"].tolist()
        [3.0, 0.0]
    """
    verify(program)
    return lower_verified(with_prints_labelled(program), place, generate=generate)


@reporting_memory("lower the program")
def lower_verified(program: Program, place: str, *, generate: bool) -> Program:
    """Like `lower`, for a program that is already verified. It does not label `print` ops."""
    program = as_its_engines_want_it(program)
    if (place := place_called(place)) != HOST:
        ungroup_all(program := program.clone(), functools.partial(_hides_an_own_kernel, place))
    lowering = _Lowering(program, place, generate)
    lowering.add_all(program.block)
    for op in reversed(lowering.program.walk()):
        if isinstance(op, Combine | Split):  # vectors are packed again when their tensors move
            lowering.program.erase_if_dead(op)
    finalize_guesses(lowering.program)
    return lowering.program


def _hides_an_own_kernel(place: str, group: FusionGroup) -> bool:
    """Whether the device has a kernel of its own for a member, but none for the whole group."""
    return not claims(place, group) and any(claims(place, member) for member in group.members)


def _is_bookkeeping(op: Op, operands: list[Value]) -> bool:
    """Whether the op only handles non-float scalars that are on the host, such as a loop counter.

    Such an op stays on the host, to avoid a round trip to the device in each iteration.
    """
    tensors = [tensor for value in operands + op.outputs for tensor in tensors_in(value.type)]
    is_at_home = all(value.type == value.type.at(HOST) for value in operands)
    return is_at_home and all(kind_of(x.dtype) != "f" and set(x.shape) <= {1} for x in tensors)


class _Lowering:
    """Builds the lowered program, one source op at a time."""

    def __init__(self, source: Program, place: str, generate: bool) -> None:
        self.program, self.place, self.generate = Program(source.weights), place, generate
        self.shape_ops = shape_arithmetic(source)
        self.lowered: dict[Value, Value] = {}
        self.copies: dict[tuple[Value, str], Value] = {}

    def add_all(self, block: Block) -> None:
        for op in ops_of(block):
            if isinstance(op, KernelOp):
                raise op.error("the program is lowered already; an InterpreterCore runs it")
            try:
                with self.program.from_origin(op.location):
                    self.add(op)
            except PirliteError as error:
                raise op.error(error) from None

    def branch(self, block: Block) -> Block:
        """Lowers a block of `if` or `while`. Its arguments and results are on the host."""
        arguments = list(map(Value, block.args))
        with self.program.new_block([value.type.at(HOST) for value in arguments]) as new:
            self.lowered.update(zip(arguments, map(Value, new.args), strict=True))
            self.add_all(block)
        return new

    def add(self, op: Op) -> None:
        operands = [self.lowered[value] for value in op.inputs]
        if isinstance(op, Placing):
            is_for_the_host = op in self.shape_ops or not op.settings["dst_place_type"]
            is_for_the_host |= op.is_complex
            self.lowered[op.result] = self.moved(
                operands[0], HOST if is_for_the_host else self.place
            )
            return
        new: Op
        if isinstance(op, Regroup):
            types: Sequence[Type] = op.regroup_types([value.type for value in operands])
            new = type(op).assemble(op.fields_with(operands), types=types)
        elif isinstance(op, KEPT_AS_THEY_ARE):
            if not isinstance(op, ShadowOutput):
                operands = [self.moved(value, HOST) for value in operands]
            types = [value.type.at(HOST) for value in op.outputs]
            blocks = list(map(self.branch, op.blocks))
            new = type(op).assemble(op.fields_with(operands), blocks=blocks, types=types)
        else:
            new = self.kernel_op(op, operands)
        self.program.insert(new)
        self.lowered.update(zip(op.outputs, new.outputs, strict=True))

    def kernel_op(self, op: Op, operands: list[Value]) -> Op:
        backend, place = self.choose(op, operands)
        if isinstance(op, EngineOp):  # its weights stay on the host
            operands = [self.moved(operands[0], place), *operands[1:]]
        elif not op.READS_ONLY_SHAPES:
            # The host reads late arguments.
            tensors, late = op.split_late(operands)
            operands = [self.moved(x, place) for x in tensors] + [self.moved(x, HOST) for x in late]
        is_anywhere = isinstance(op, Data) and self.place != HOST  # it may be fed from the device
        return twin_of(type(op)).assemble(
            op.fields_with(operands) | {"key": key_of(op, backend)},
            blocks=[region.clone().detach_block(0) for region in op.regions],
            types=[value.type.at(None if is_anywhere else place) for value in op.outputs],
        )

    def choose(self, op: Op, operands: list[Value]) -> tuple[str, str]:
        """Returns the backend and the place that will run the op."""
        if isinstance(op, Data | Fetch):
            return FEED, HOST
        if isinstance(op, EngineOp):
            return ENGINE, place_called(find_engine(op.engine).place)
        if isinstance(op, LaunchCode):
            if claims(self.place, op):
                return self.place, self.place
            op.native_code()  # or an error, if the CPU has none either
            return next(backends_at(HOST, self.generate)).name, HOST
        if isinstance(op, Print) or op.views([value.type for value in op.inputs]):
            return PRINT if isinstance(op, Print) else VIEW, self.place_of_view(op, operands[0])
        if isinstance(op, Literal | ArrayOp) or op in self.shape_ops or op.is_complex:
            return NUMPY.name, HOST
        from_data = self.arguments_from_data(op)
        if not (takes_late_tensors(op) or all(takes_sizes(op, name) for name in from_data)):
            return NUMPY.name, HOST
        stays = from_data or _is_bookkeeping(op, operands)
        for place in (HOST,) if stays else (self.place, HOST):
            for backend in backends_at(place, self.generate):
                if backend.find(op):
                    return backend.name, place
        raise AssertionError("NumPy has a kernel for every op")

    def arguments_from_data(self, op: Op) -> list[str]:
        """Names the late (run-time) arguments that do not follow from shapes and constants."""
        sources = (value.producer for value in op.split_late(op.inputs)[1])
        pairs = zip(op.late_arguments, sources, strict=True)
        return [name for name, x in pairs if not (x and (x.is_constant or x in self.shape_ops))]

    def place_of_view(self, op: Op, x: Value) -> str:
        """Returns the place of a view or print of `x`, which is normally the place of `x`.

        An input has no place yet, and a weight can be at any. For those, floats go to the target
        place, and other dtypes to the host, where integers are mostly needed.
        """
        is_weight = x.constant is not None and not isinstance(op, Print)
        likely = self.place if kind_of(x.dtype) == "f" else HOST
        return likely if is_weight else x.tensor_type.place or likely

    def moved(self, value: Value, place: str) -> Value:
        """Returns the value at `place`. Each copy is made once, however many ops read it."""
        if value.type == value.type.at(place):
            return value
        if (value, place) not in self.copies:
            with self.program.in_the_block_of(value):  # hoists the copy out of loops
                self.copies[value, place] = self.copy(value, place)
        return self.copies[value, place]

    def copy(self, value: Value, place: str) -> Value:
        types = [value.type.at(place)]
        feeding = {
            "key": KernelKey(FEED, ANY, ANY),
            "dst_place_type": int(place != HOST),
            "x": value,
        }
        if isinstance(value.type, VectorType):
            parts = self.elements(value)
            fed = {x for x in parts if not x.tensor_type.place and (x, place) not in self.copies}
            if parts and len(fed) == len(parts):
                op = self.program.insert(ShadowFeedTensors.assemble(feeding, types=types))
                for part, copy in zip(parts, self.elements(op.result), strict=True):
                    self.copies[part, place] = copy
                return op.result
            parts = [self.moved(part, place) for part in parts]
            return self.program.insert(Combine.assemble({"values": parts}, types=types)).result
        if not value.tensor_type.place:
            return self.program.insert(ShadowFeed.assemble(feeding, types=types)).result
        source = value if place == HOST else self.moved(value, HOST)
        kind = CopyToHost if place == HOST else CopyToDevice
        device = source.tensor_type.place if place == HOST else place
        key = KernelKey(str(device), ANY, value.dtype.name)
        return self.program.insert(kind.assemble({"key": key, "x": source}, types=types)).result

    def elements(self, vector: Value) -> Sequence[Value]:
        if isinstance(vector.producer, Combine):
            return vector.producer.values
        split = Split.assemble({"vector": vector}, types=tensors_in(vector.type))
        return self.program.insert(split).outputs
