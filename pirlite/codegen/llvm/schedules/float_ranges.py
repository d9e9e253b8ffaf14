"""The kernels of a float `arange` with run-time bounds. Like the reference, they use float64."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pirlite.codegen.launch import STATUS, Count, CountingSchedule, KernelCall, Launch
from pirlite.codegen.llvm.compiler import Compiler
from pirlite.codegen.llvm.emitter import Lanes
from pirlite.codegen.llvm.kernel import KernelBuilder
from pirlite.codegen.llvm.schedules.base import PlainSchedule
from pirlite.codegen.llvm.schedules.items import each_item, share_items
from pirlite.codegen.llvm.values import I32, Condition, Int
from pirlite.dialects.pd_op.creation import Arange, RangeV2
from pirlite.ir.sizes import LARGEST_SIZE, ensured
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType
from pirlite.runtime.errors import expect

_BOUNDS = ("start", "end", "step")


def _as_float64(one: Lanes, pointer: Any, dtype: DType) -> Any:
    loaded = one.load_one(pointer, dtype)
    return loaded if dtype == FLOAT64 else one.convert(loaded, dtype, FLOAT64)


def _bounds(k: KernelBuilder, dtypes: tuple[DType, ...]) -> list[Any]:
    pairs = zip(k.memories(*_BOUNDS), dtypes, strict=True)
    return [_as_float64(Lanes(k, 1), memory.ir, dtype) for memory, dtype in pairs]


def _count_steps(k: KernelBuilder, dtypes: tuple[DType, ...]) -> None:
    """Emits the kernel that computes the range's length.

    It reports bounds that are not finite, a step of 0 or too long a range in the status word.
    """
    (start, end, step), (total, status) = _bounds(k, dtypes), k.tables("total", "status")
    emit, one = k.builder, Lanes(k, 1)

    def holds(x: Any, relation: str, number: float) -> Condition:
        compared = one.compare(relation, FLOAT64, x, one.constant(number, FLOAT64))
        return Condition(emit, emit.extract_element(compared, I32(0)))

    steps = emit.fdiv(emit.fsub(end, start), step)
    is_valid = holds(step, "!=", 0) & holds(steps, "<=", LARGEST_SIZE)
    for bound in (start, end, step):
        is_valid &= holds(bound, ">", -np.inf) & holds(bound, "<", np.inf)
    whole = k.intrinsic(f"llvm.ceil.{one.suffix(FLOAT64)}", steps.type, steps)
    count = Int(emit, emit.extract_element(one.convert(whole, FLOAT64, INT64), I32(0)))
    for is_good in k.either(is_valid):
        if is_good:
            total[0] = k.max(count, 0)
        else:
            total[0], status[0] = 0, 1


def _float_arange(k: KernelBuilder, dtypes: tuple[DType, ...], dtype: DType) -> None:
    (start, _, step), (out,) = _bounds(k, dtypes), k.memories("out")
    emit, one = k.builder, Lanes(k, 1)
    for item in each_item(k):
        number = emit.fadd(start, emit.fmul(one.convert(one.spread(item.ir), INT64, FLOAT64), step))
        number = number if dtype == FLOAT64 else one.convert(number, FLOAT64, dtype)
        one.store_one(one.element(out.ir, item, dtype), number, dtype)


class FloatArangeSchedule(PlainSchedule, CountingSchedule):
    CHECKS_DATA = READS_LATE_TENSORS = True

    def __init__(self, op: Arange, compile: Compiler) -> None:
        self.late_arguments = op.late_arguments
        late = dict(zip(op.late_arguments, op.inputs, strict=True))
        dtypes = tuple(late[name].dtype if name in late else FLOAT64 for name in _BOUNDS)
        self.counter = compile(_count_steps, dtypes)
        self.kernel = compile(_float_arange, dtypes, op.result.dtype)

    @staticmethod
    def accepts(op: Arange) -> bool:
        if not op.late_arguments or isinstance(op, RangeV2):
            return False
        is_readable = all(x.dtype in (FLOAT32, FLOAT64, INT32, INT64) for x in op.inputs)
        return is_readable and op.result.dtype in (FLOAT32, FLOAT64)

    def count(self, call: KernelCall) -> Count:
        op, total = call.op, call.scratch((), INT64)
        late = dict(zip(self.late_arguments, call.inputs, strict=True))
        expect(all(ensured(x.size == 1) for x in call.inputs), "single numbers", "others")
        bounds = {name: late.get(name) or np.array(getattr(op, name), FLOAT64) for name in _BOUNDS}
        launch = self.counter.launch(1, 20, total=total, status=STATUS, **bounds)
        return Count([launch], total, bounds)

    def launches(self, call: KernelCall) -> Iterator[Launch]:
        tasks, cycles, items = share_items(call.output.size, 2)
        yield self.kernel.launch(tasks, cycles, out=call.output, **call.counted, **items)
