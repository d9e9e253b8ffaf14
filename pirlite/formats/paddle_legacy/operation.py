"""This module defines the view of a legacy op that converters get, and their registry."""

import re
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypeVar

import attrs

from pirlite.dialects.decomposing import with_size
from pirlite.formats.paddle.weights import dtype_of_code
from pirlite.formats.paddle_legacy.description import OpDesc, Reference, Release, VarDesc
from pirlite.ir.value import Value
from pirlite.runtime.dtypes import DType
from pirlite.runtime.errors import PirliteError, expect
from pirlite.runtime.tensor_type import TensorType

Convert: TypeAlias = Callable[["Operation"], Any]
"""Returns the result for the slot `Out`, or a dict by slot. Each is a value or a list."""
ConvertT = TypeVar("ConvertT", bound=Convert)

CONVERTERS: dict[str, Convert] = {}
"""The converters by legacy op type."""

_WITHOUT_EFFECT = re.compile(
    r"""
    op_\w+ | stop_gradient | place | place_type | force_cpu | is_test | infer_flags | in_dtype
    # These choose or tune a kernel.
    | use_(cudnn|gpudnn|mkldnn|onednn|quantizer|addto) | (mkldnn|onednn)_data_type
    | [xy]_data_format | exhaustive_search | workspace_size_MB | force_fp32_output | im2col_step
    | fuse_(alpha|beta|brelu_threshold) | skip_eager_deletion_vars
    # The notes that a quantiser leaves on other ops.
    | with_quant_attr | skip_quant | quantization_type | (activation|weight)_bits | bit_length
    | (out|\w+\d)_threshold | support_int8
    """,
    re.VERBOSE,
)
_OFF_IF_EMPTY = re.compile(r"fused?_\w+")
_OFF_IF_ONE = re.compile(r"Scale_\w+|scale_(x|y|out)|head_number")
_REQUIRED: Any = object()


def converts(types: str) -> Callable[[ConvertT], ConvertT]:
    """Returns a decorator that registers a converter for the space-separated op `types`."""

    def register(convert: ConvertT) -> ConvertT:
        CONVERTERS.update(dict.fromkeys(types.split(), convert))
        return convert

    return register


class Variables(Protocol):
    """What a converter needs of the reader."""

    b: Any
    release: Release
    guesses_ranks: bool
    """Whether the rank of some result so far is a guess, which may be wrong at run time."""

    def value(self, name: str) -> Value: ...
    def declared(self, name: str) -> VarDesc: ...


@attrs.define
class Operation:
    """A legacy op being converted. It records which slots and attributes the converter reads."""

    desc: OpDesc
    variables: Variables
    is_held: Callable[[Value, int], bool]
    """Whether to fix an operand's unknown size on an axis to the size that the file declares."""
    used: set[str] = attrs.Factory(set)
    """The input slots and the attributes that the converter has looked at."""

    @property
    def type(self) -> str:
        return self.desc.type

    @property
    def b(self) -> Any:
        """The builder, typed as `Any` because converters mix numbers and values freely."""
        return self.variables.b

    @property
    def release(self) -> Release:
        return self.variables.release

    # Operands.

    def inputs(self, slot: str) -> list[Value]:
        self.used.add(slot)
        return list(map(self._value, self.desc.inputs.get(slot, ())))

    def _value(self, name: str) -> Value:
        x = self.variables.value(name)
        declared = self.variables.declared(name).shape
        is_described = isinstance(x.type, TensorType) and x.ndim == len(declared)
        for axis in range(x.ndim) if is_described else ():
            if x.shape[axis] is None and declared[axis] is not None and self.is_held(x, axis):
                x = with_size(self.b, x, axis, declared[axis])
        return x

    def optional(self, slot: str) -> Value | None:
        return self.input(slot) if slot in self.desc.inputs else None

    def input(self, slot: str = "X") -> Value:
        values = self.inputs(slot)
        expect(len(values) == 1, f"one variable in the slot {slot}", len(values))
        return values[0]

    def ranked(self, slot: str = "X") -> Value:
        """Returns an operand on whose rank the conversion relies.

        An identity `transpose` pins that rank, in case an earlier guess at a rank is wrong.
        """
        x = self.input(slot)
        return self.b.transpose(x, range(x.ndim)) if self.variables.guesses_ranks else x

    def declared(self, slot: str) -> VarDesc:
        """Returns the declaration of the first variable in an input or an output slot."""
        return self.variables.declared({**self.desc.outputs, **self.desc.inputs}[slot][0])

    def count(self, slot: str) -> int:
        """How many variables an output slot has."""
        return len(self.desc.outputs.get(slot, ()))

    # Attributes.

    def get(self, name: str, default: Any = _REQUIRED) -> Any:
        self.used.add(name)
        if (value := self.desc.attributes.get(name, default)) is _REQUIRED:
            raise PirliteError(f"the attribute {name} is missing")
        return list(map(self._resolved, value)) if type(value) is list else self._resolved(value)

    def _resolved(self, item: Any) -> Any:
        return self._value(item.name) if isinstance(item, Reference) else item

    def argument(self, sources: str, default: Any = _REQUIRED) -> Any:
        """Returns the first of the slots and attributes in `sources` that the op has.

        `"ShapeTensor[] Shape shape"` is a slot with a tensor for each entry, a slot with one
        tensor, and an attribute. An empty list does not count as given, unless it comes last.
        """
        names = sources.replace("[]", "").split()
        self.used.update(names)
        for source, name in zip(sources.split(), names, strict=True):
            if name in self.desc.inputs:
                return self.inputs(name) if source != name else self.input(name)
            if self.desc.attributes.get(name, []) != []:
                return self.get(name)
        return self.get(names[-1], default)

    def dtype(self, name: str, default: DType | None = None) -> DType | None:
        code = self.get(name, -1)
        return default if code == -1 else dtype_of_code(code)

    def layout(self, name: str) -> str:
        layout: str = self.get(name, "NCHW")
        return "NCHW" if layout.upper() == "ANYLAYOUT" else layout

    def ignore(self, names: str) -> None:
        """Marks the space-separated slots and attributes as having no effect on the result."""
        self.used.update(names.split())

    def expect_all_used(self) -> None:
        """Raises if the converter skipped an input or attribute that could change the result."""
        for slot in sorted(self.desc.inputs.keys() - self.used):
            raise PirliteError(f"its operand {slot} is not supported")
        for name, value in self.desc.attributes.items():
            is_off = (_OFF_IF_EMPTY.fullmatch(name) and not value) or (
                _OFF_IF_ONE.fullmatch(name) and value in (1, [1])
            )
            if not (name in self.used or is_off or _WITHOUT_EFFECT.fullmatch(name)):
                raise PirliteError(f"its attribute {name} = {value!r:.60} is not supported")
