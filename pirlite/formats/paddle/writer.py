"""This module writes a program as the JSON document that Paddle 3.3 reads."""

import itertools
from collections import Counter
from typing import Any

import numpy as np
from xdsl.ir import Block

from pirlite.dialects import builtin
from pirlite.dialects.code_pool import PADDLE_DTYPE_CODES, LaunchCode
from pirlite.dialects.pd_op.arithmetic import Assign
from pirlite.dialects.pd_op.creation import (
    Arange,
    AssignValue,
    Eye,
    Full,
    FullIntArray,
    FullLike,
    Linspace,
)
from pirlite.dialects.pd_op.diagonals import TriangleIndices
from pirlite.dialects.pd_op.io import Data, Fetch
from pirlite.dialects.pd_op.printing import Print
from pirlite.dialects.pd_op.random import Gaussian, Randint, Randperm, Uniform
from pirlite.dialects.pd_op.resize import Resizing
from pirlite.dialects.pd_op.shapes import Squeeze
from pirlite.dialects.pd_op.tensor_arrays import ArrayOp
from pirlite.formats.paddle import forms as paddle_forms
from pirlite.formats.paddle.encoding import (
    PARAMETER,
    Json,
    document_of,
    entry,
    regions_of,
    write_attribute,
    write_name,
    write_type,
)
from pirlite.formats.paddle.forms import Extra
from pirlite.ir.attributes import Stored
from pirlite.ir.fields import Holds, Role
from pirlite.ir.nested import flatten
from pirlite.ir.op import Op, ops_of
from pirlite.ir.program import Program
from pirlite.ir.types import Type
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, is_half, kind_of
from pirlite.runtime.errors import PirliteError
from pirlite.runtime.tensor_type import TensorType

_ANY_PLACE = entry("place", "1.a_place", [0, 0, ""])
_HOST = entry("place", "1.a_place", [1, 0, ""])
_TAKE_A_PLACE = (
    *(Arange, AssignValue, Data, Eye, Full, FullIntArray, FullLike, Linspace),
    *(Gaussian, Randint, Randperm, Uniform),
    TriangleIndices,
)
_RENAMED = {
    "pd_op.assign_value": "pd_op.assign_value_",
    "pd_op.array_read": "pd_op.slice_array_dense",  # this one also counts from the end
}


def write_program(program: Program) -> Json:
    """Returns the JSON document of a program that has been through `as_paddle_has_it`."""
    if foreign := Counter(op.name for op in program.walk() if write_name(op.name) is None):
        listed = ", ".join(f"{name} ({count})" for name, count in sorted(foreign.items()))
        raise PirliteError(f"Paddle has no such ops (with their counts): {listed}")
    return document_of(_Writer(program).block(program.block))


class _Writer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.ids: dict[Value, int] = {}
        self.state: dict[str, int] = {}
        self.records: list[Json] = []
        self._result_ids, self._argument_ids = itertools.count(1), itertools.count(-1, -1)
        self._columns = itertools.count()

    def block(self, block: Block) -> Json:
        outer, self.records, arguments = self.records, [], []
        for value in map(Value, block.args):
            self.ids[value] = next(self._argument_ids)
            arguments.append({"#": self.ids[value], "TT": write_type(value.type)})
        # Paddle's loaders want the outputs last, and a call's parameters change only as it ends.
        for op in sorted(ops_of(block), key=_lateness):
            try:
                self.parameter(op) if isinstance(op, builtin.Parameter) else self.op(op)
            except PirliteError as error:
                raise op.error(error) from None
        records, self.records = self.records, outer
        return {"#": "block", "args": arguments, "ops": records}

    def parameter(self, op: builtin.Parameter) -> None:
        name, result = op.parameter_name, self.result(op.result.type)
        self.records.append(
            {"#": PARAMETER, "A": [0, 1, 1, name], "DA": [], "O": result, "OA": [1, 1, 0], "QA": []}
        )
        self.ids[op.result] = result["%"]
        if self.program.updates(name):  # its readers get a copy, which the store leaves alone
            self.state[name] = result["%"]
            self.ids[op.result] = self.emit(Assign.name, [result["%"]], [], op.result.type)

    def op(self, op: Op) -> None:
        if isinstance(op, builtin.SetParameter) and op.parameter_name in self.state:
            ids = [self.ids[op.x], self.state[op.parameter_name]]
            self.emit("pd_op.assign_out_", ids, [], op.x.type)
            return
        given = op.settings | op.by_field(op.inputs)
        operands = [self.operand(op, name, given) for name in paddle_forms.operands_of(type(op))]
        if isinstance(op, AssignValue):  # Paddle runs only the form that overwrites a tensor
            operands = [self.constant(Full(op.shape, 0, op.dtype))]
        own, results = iter(op.outputs), []
        for extra in paddle_forms.results_of(op):
            value = None if extra else next(own)
            results.append(self.result(_extra_type(op, extra) if value is None else value.type))
            if value is not None:
                self.ids[value] = results[-1]["%"]
        record = _record(
            _RENAMED.get(op.name, op.name), flatten(operands), self.attributes(op), results
        )
        if op.regions:
            record["regions"] = regions_of(list(map(self.block, op.blocks)))
        self.records.append(record)

    def attributes(self, op: Op) -> list[Json]:
        settings = op.settings
        if isinstance(op, builtin.Slice):
            settings["index"] %= len(op.vector.type.elements)  # type: ignore[union-attr]
        if isinstance(op, Print):  # Paddle's op has neither attribute
            del settings["tensor_name"], settings["lod_of"]
        if isinstance(op, Data):
            del settings["size_names"], settings["usual_shape"]
        if isinstance(op, Squeeze):
            del settings["guess"], settings["is_final"]
        if isinstance(op, LaunchCode):
            for name in ("inputs_dtype", "outs_dtype"):
                settings[name] = [PADDLE_DTYPE_CODES[dtype] for dtype in settings[name]]
        fields = (x for x in op.FIELDS.values() if x.role is Role.ATTRIBUTE and x.name in settings)
        entries = [write_attribute(field, settings[field.name]) for field in fields]
        if isinstance(op, Fetch):
            entries.append(entry("col", Stored.I32.value, next(self._columns)))
        return entries + [_ANY_PLACE] * isinstance(op, _TAKE_A_PLACE)

    def operand(self, op: Op, name: str | Extra, given: dict[str, Any]) -> int | tuple[int, ...]:
        if name is Extra.TRAINING_STATE:
            return self.constant(Full([], 0, "uint8"))
        if name is Extra.UNREAD:  # Paddle's shape rules fail on some that are absent
            return self.constant(Full([1], 1, "float32"))
        item = None if isinstance(name, Extra) else given[name]
        if item is None or (isinstance(op, Resizing) and item == ()):
            return 0
        field = op.FIELDS[str(name)]
        if field.role is Role.OPERANDS:
            return tuple(self.ids[value] for value in item)
        dtype = _argument_dtype(op, field.name, item) if field.role is Role.ARGUMENT else None
        dtype = INT64 if isinstance(op, ArrayOp) and field.holds is Holds.INDICES else dtype
        if not isinstance(item, Value):
            return self.constant(
                FullIntArray(item) if field.is_list else Full([1], item, str(dtype))
            )
        if dtype is None or dtype == item.dtype:
            return self.ids[item]
        to = [entry("dtype", Stored.DTYPE.value, dtype.name)]
        return self.emit("pd_op.cast", [self.ids[item]], to, item.tensor_type.with_dtype(dtype))

    def constant(self, op: Op) -> int:
        """Emits a constant op on the host, where Paddle reads arguments, and returns its id."""
        return self.emit(op.name, [], [*self.attributes(op)[:-1], _HOST], op.result.type)

    def emit(self, name: str, operands: list[int], attributes: list[Json], type: Type) -> int:
        self.records.append(_record(name, operands, attributes, [result := self.result(type)]))
        return int(result["%"])

    def result(self, type: Type) -> Json:
        return {"%": next(self._result_ids), "TT": write_type(type)}


def _lateness(op: Op) -> int:
    return 2 if isinstance(op, Fetch) else int(isinstance(op, builtin.SetParameter))


def _record(name: str, operands: list[int], attributes: list[Json], results: list[Json]) -> Json:
    flags = [{"#": Stored.BOOL.value, "D": True}] * len(results)
    return {
        "#": write_name(name),
        "I": [{"%": id} for id in operands],
        "O": results,
        "A": attributes,
        "OA": [entry("stop_gradient", "0.a_array", flags)],
    }


def _extra_type(op: Op, extra: Extra | None) -> Type:
    if extra in (Extra.FIRST_OPERAND, Extra.TRAINING_OPERANDS):
        return op.inputs[0].type
    if extra is Extra.SECOND_OPERAND:
        return op.inputs[1].type
    dtype = op.inputs[0].dtype if extra is Extra.TRAINING_STATISTICS else np.dtype("uint8")
    return TensorType([None], FLOAT32 if is_half(dtype) else dtype)


def _argument_dtype(op: Op, name: str, item: Any) -> DType:
    """Picks a dtype that holds the argument exactly, unless Paddle's kernel needs another."""
    if name in ("number", "max_len"):
        return INT32
    if isinstance(op, Arange):
        bounds = (op.settings | op.by_field(op.inputs)).values()
        is_real = any(
            kind_of(x.dtype) == "f" if isinstance(x, Value) else isinstance(x, float)
            for x in bounds
        )
        return FLOAT64 if is_real or kind_of(np.dtype(op.dtype)) == "f" else INT64
    if isinstance(item, Value):
        return item.dtype
    return FLOAT64 if isinstance(item, float) else INT64
