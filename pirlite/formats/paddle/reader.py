"""This module reads the ops of a Paddle 3 program.

The types of inputs and parameters are binding. All other types are inferred again, and those in the
file serve only as hints, because Paddle writes wrong ones.
"""

import functools
from collections import Counter
from typing import Any

from pirlite.builder.in_place import overwrite, pure_form, writes_its_operand, written_field
from pirlite.builder.tracing import add_if, add_while
from pirlite.dialects.builtin import Combine, Parameter, SetParameter, Split
from pirlite.dialects.cf import Yield
from pirlite.dialects.pd_op.arithmetic import Assign
from pirlite.dialects.pd_op.creation import AssignValue, Full, Literal
from pirlite.dialects.pd_op.io import Data, Fetch
from pirlite.dialects.pd_op.shapes import Squeeze, squeezable
from pirlite.formats.paddle import forms as paddle_forms
from pirlite.formats.paddle.arrays import element_types
from pirlite.formats.paddle.encoding import (
    PARAMETER,
    Json,
    blocks_of,
    ids_of,
    read_attributes,
    read_hint,
    read_name,
    read_tensor_type,
    walk,
)
from pirlite.formats.paddle.forms import Extra
from pirlite.ir import location
from pirlite.ir.fields import Role
from pirlite.ir.op import Op
from pirlite.ir.program import Program
from pirlite.ir.registry import OPS, is_built_in
from pirlite.ir.types import blurred, covers
from pirlite.ir.value import Value
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.limits import expect_within
from pirlite.runtime.tensor_type import TensorType

# Attributes that cannot change a result on one device.
_IGNORED = {
    "struct_name",
    "place",
    "op_dist_attr",
    "op_role",
    "stop_gradient",
    "persistable",
}
# Aliases of other ops, each with the target op and the extra fields that the target needs.
_SYNONYMS: dict[str, tuple[str, dict[str, Any]]] = {
    "pd_op.empty": ("pd_op.full_with_tensor", {"value": 0}),
    "pd_op.empty_like": ("pd_op.full_like", {"value": 0}),
    "pd_op.feed": ("pd_op.data", {}),
    "pd_op.fill": ("pd_op.full_like", {}),
    "pd_op.fill_": ("pd_op.full_like_", {}),
    "pd_op.memcpy_d2h": ("pd_op.memcpy", {}),
    "pd_op.memcpy_h2d": ("pd_op.memcpy", {}),
    "pd_op.slice_array_dense": ("pd_op.array_read", {}),
    "pd_op.sync_batch_norm_": ("pd_op.batch_norm", {}),
    **{f"{name}_": (name, {}) for name in paddle_forms.UPDATED_IN_TRAINING},
}
_OVERWRITING = ("pd_op.assign_out_", "pd_op.assign_value_")
_SHARING = ("pd_op.share_data", "pd_op.share_data_")
"""The ops whose result aliases their operand, so that an in-place write reaches both."""


def unsupported_ops(records: list[Json]) -> Counter[str]:
    def is_supported(name: str) -> bool:
        is_plain = name in OPS and not (OPS[name].HAS_BODY or name.startswith("kernel."))
        is_special = name in (*_SYNONYMS, *_OVERWRITING, *_SHARING)
        return is_plain or is_special or pure_form(name) is not None

    return Counter(name for name in map(read_name, walk(records)) if not is_supported(name))


def stored_weight(record: Json) -> tuple[str, TensorType] | None:
    """Returns the name and type of a weight stored in the weights file, or None for other ops."""
    if record["#"] == PARAMETER:
        # A file saved with `trainable` off has no flags, but its weights are all there.
        is_stored = record.get("OA", [True])[0]
        return (record["A"][3], read_tensor_type(record["O"]["TT"])) if is_stored else None
    if read_name(record) == Data.name and any(read_attributes(record, "OA").get("persistable", ())):
        return read_attributes(record)["name"], read_tensor_type(record["O"][0]["TT"])
    return None


def read_program(records: list[Json], file_name: str) -> tuple[Program, list[Parameter]]:
    """Returns the program, and those of its parameters that the weights file stores."""
    if missing := unsupported_ops(records):
        if any(name.endswith(".tensorrt_engine") for name in missing):
            raise PirliteError(
                "this is a stub that Paddle made for TensorRT, and its work is in an engine file; "
                "give the original model, which is usually outside a `.cache` folder"
            )
        listed = ", ".join(f"{name} ({count})" for name, count in sorted(missing.items()))
        if file_name.endswith("_optimized.json"):
            raise PirliteError(
                "Paddle Inference left this file, with ops for its own kernels; give the original "
                f"model, which is usually beside it. The unsupported ops are {listed}"
            )
        raise PirliteError(f"unsupported ops, with their counts: {listed}")
    reader = _ProgramReader(records, file_name)
    reader.read(records)
    program = reader.program
    for _, fetch in sorted(reader.fetches, key=lambda item: item[0]):  # Paddle's order of outputs
        program.block.add_op(program.block.detach_op(fetch))
    stored = {weight[0] for weight in map(stored_weight, walk(records)) if weight}
    # Constants have become arguments of their users, and nothing needs a weightless parameter.
    for op in reversed(program.walk()):
        is_weightless = isinstance(op, Parameter) and op.parameter_name not in stored
        if is_weightless or isinstance(op, Literal | Combine):
            program.erase_if_dead(op)
    program.overwritten.clear()
    parameters = (op for op in program.ops if isinstance(op, Parameter))
    return program, [op for op in parameters if op.parameter_name in stored]


class _ProgramReader:
    def __init__(self, records: list[Json], file_name: str) -> None:
        self.program, self.records, self.file_name = Program(), records, file_name
        self.numbers = {id(record): number for number, record in enumerate(walk(records))}
        self.values: dict[int, Value] = {}
        self.hints: dict[int, TensorType | None] = {}
        self.named: dict[str, Value] = {}
        self.side_results: dict[int, str] = {}
        self.shared: list[Value] = []
        self.fetches: list[tuple[int, Op]] = []
        self.count, self.guesses_ranks = 0, False

    @functools.cached_property
    def elements(self) -> dict[int, TensorType]:
        return element_types(self.records)

    def read(self, records: list[Json]) -> list[Value]:
        """Adds the ops of a block, and returns the values that the block yields."""
        self.count += len(records)  # a loop's body is read until its types settle
        expect_within("OPS", self.count, "with each reading of its loops, the program")
        for record in records:
            name = read_name(record)
            with self.program.from_origin(self.location_of(record)), self.program.adding(name):
                if name == Yield.name:
                    is_in_place = record is records[-1] and records is not self.records
                    expect(is_in_place, "it to end a body", "it elsewhere")
                    return list(map(self.carried, ids_of(record["I"])))
                if record["#"] == PARAMETER:
                    self.parameter(record["A"][3], record["O"])
                elif weight := stored_weight(record):
                    self.parameter(weight[0], record["O"][0])
                else:
                    self.define(record["O"], self.results(name, record))
        return []

    def location_of(self, record: Json) -> location.Location:
        """Returns the op's location. Labels do not nest, as each op has its layer's full path."""
        layer = "" if record["#"] == PARAMETER else read_attributes(record).get("struct_name")
        origin = location.named(f"op {self.numbers[id(record)]} of {self.file_name}")
        return location.labelled(origin, str(layer or "").strip("/"))

    def parameter(self, name: str, result: Json) -> None:
        known = self.named.get(name)
        if known is None or not (known.producer and known.producer.parent):
            type = read_tensor_type(result["TT"])
            known = self.program.add(Parameter, name, type.shape, type.dtype).result
        self.values[result["%"]] = self.named[name] = known

    def define(self, results: list[Json], values: list[Value | str]) -> None:
        """Binds result ids to values. A string marks a training-only result, and names its op."""
        expect(len(results) == len(values), f"{len(values)} results", len(results))
        for result, value in zip(results, values, strict=True):
            if isinstance(value, str):
                self.side_results[result["%"]] = value
            else:
                self.values[result["%"]], self.hints[result["%"]] = value, read_hint(result["TT"])

    def value(self, id: int) -> Value:
        if id in self.values:
            return self.values[id]
        if id in self.side_results:
            op = self.side_results[id]
            raise PirliteError(f"it reads a result of {op} that only training has")
        raise PirliteError(f"value {id} is used before it is defined")

    def carried(self, id: int) -> Value:
        """Returns the value with this id, for passing into or out of a block.

        For a variable that has no value yet, Paddle passes a `full` under the type that the
        variable gets later. An empty tensor of that type takes its place.
        """
        value, hint = self.program.current(self.value(id)), self.hints.get(id)
        if isinstance(value.producer, Full) and hint and blurred(hint) != blurred(value.type):
            return self.program.add(Full, [0] * hint.rank, 0, hint.dtype).result
        return value

    def results(self, name: str, record: Json) -> list[Any]:
        ids = ids_of(record["I"])
        given = {key: x for key, x in read_attributes(record).items() if key not in _IGNORED}
        if name in (Fetch.name, "pd_op.feed"):  # a position, where `triu_indices` has a size
            given.pop("col", None)
        own = OPS.get(name) or pure_form(name)
        is_a_users = own is not None and not is_built_in(own)
        name, besides = (name, {}) if is_a_users else _SYNONYMS.get(name, (name, {}))
        match name:
            case "pd_op.if" | "pd_op.while":
                expect(not given, "no attributes", ", ".join(given))
                return (self.branch if name == "pd_op.if" else self.loop)(ids, blocks_of(record))
            case "pd_op.assign_out_" | "pd_op.assign_value_":
                *sources, target = map(self.value, ids)
                result = self.program.add(
                    Assign if sources else AssignValue, *sources, **given
                ).result
                self.overwrite(target, result)
                return [result]
            case _ if name in _SHARING and not is_a_users:
                (shared,) = map(self.value, ids)
                self.shared.append(shared)
                return [shared]
            case Split.name if ids[0] in self.side_results:
                return [self.side_results[ids[0]]] * len(record["O"])
            case Data.name:
                type = read_tensor_type(record["O"][0]["TT"])
                given |= {"shape": type.shape, "dtype": type.dtype}
            case "pd_op.create_array" if "shape" not in given:  # only pirlite writes one
                type = self.elements[record["O"][0]["%"]]
                given |= {"shape": type.shape, "dtype": type.dtype}
        cls = pure_form(name) or OPS[name]
        given |= besides | self.operands(cls, ids, besides)
        if cls is Squeeze:
            given["guess"] = self.guess_for(given["x"], given["axis"], record["O"][0]["TT"])
        op = self.program.add(cls, **given)
        if name not in OPS and writes_its_operand(cls):
            self.overwrite(given[str(written_field(cls))], op.outputs[0])
        if isinstance(op, Fetch):
            self.fetches.append((int(read_attributes(record)["col"]), op))
        if isinstance(op, SetParameter):
            self.named[op.parameter_name] = op.x
        results = iter(op.outputs)
        again = dict(zip((Extra.FIRST_OPERAND, Extra.SECOND_OPERAND), op.inputs, strict=False))
        return [
            again.get(extra, op.name) if extra else next(results)
            for extra in paddle_forms.results_of(op)
        ]

    def guess_for(self, x: Value, axes: Value, result: Json) -> list[int] | None:
        """Guesses which unknown sizes a squeeze drops, from its result's rank in the file."""
        if axes.literal is None:
            return None
        candidates = squeezable(axes.literal.ravel().tolist(), x.ndim)
        unsure = [axis for axis in candidates if x.shape[axis] is None]
        self.guesses_ranks |= bool(unsure)  # after one guess, any size may turn out unknown
        hint, ones = read_hint(result), sum(x.shape[axis] == 1 for axis in candidates)
        count = max(x.ndim - ones - hint.rank, 0) if hint else 0
        return unsure[:count] if self.guesses_ranks else None

    def overwrite(self, target: Value, result: Value) -> None:
        """Records an in-place write, refusing one that changes the type of shared data.

        In Paddle each tensor that shares data has its own shape, but here they are a single value.
        """
        target = self.program.current(target)
        if self.shared and not (
            covers(target.type, result.type) or covers(result.type, target.type)
        ):
            is_shared = target in set(map(self.program.current, self.shared))
            expect(not is_shared, f"a write to shared data to keep {target.type}", result.type)
        overwrite(self.program, target, result)

    def operands(self, cls: type[Op], ids: list[int], besides: dict[str, Any]) -> dict[str, Any]:
        names = [name for name in paddle_forms.operands_of(cls) if name not in besides]
        if names and isinstance(last := names[-1], str) and cls.FIELDS[last].role is Role.OPERANDS:
            single = self.operands(cls, ids[: len(names) - 1], {last: None})
            return single | {last: list(map(self.value, ids[len(names) - 1 :]))}
        expect(len(ids) == len(names), f"{len(names)} operands", len(ids))
        given = {}
        for position, (name, id) in enumerate(zip(names, ids, strict=True)):
            expect(
                name is not Extra.ABSENT or not id, f"operand {position} to be absent", "a value"
            )
            if id and isinstance(name, str):
                given[name] = self.value(id)
        return given

    def branch(self, ids: list[int], blocks: list[Json]) -> list[Value]:
        (condition,) = map(self.value, ids)
        expect(len(blocks) in (1, 2), "two branches", len(blocks))
        bodies = [block["ops"] for block in blocks] + [[]] * (2 - len(blocks))
        return add_if(self.program, condition, [functools.partial(self.read, x) for x in bodies])

    def loop(self, ids: list[int], blocks: list[Json]) -> list[Value]:
        (block,) = blocks
        condition, *values = map(self.carried, ids)
        expect(len(values) == len(block["args"]), f"{len(block['args'])} loop values", len(values))

        def body(arguments: list[Value]) -> list[Value]:
            self.values.update(zip((x["#"] for x in block["args"]), arguments, strict=True))
            return self.read(block["ops"])

        hints = [read_hint(argument["TT"]) for argument in block["args"]]
        return add_while(self.program, condition, values, body, hints)
