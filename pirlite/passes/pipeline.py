"""This module defines the default pipeline, and turns lists and pipeline text into passes."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from pirlite.devices.registry import find_accelerator
from pirlite.ir.attributes import Stored
from pirlite.ir.fields import Field
from pirlite.passes.attention_in_place import attention_in_place
from pirlite.passes.base import DEFAULT, Pass, make_pass
from pirlite.passes.cancel_transposes import cancel_transposes
from pirlite.passes.canonicalize import canonicalize
from pirlite.passes.channels_last import channels_last
from pirlite.passes.cse import cse
from pirlite.passes.dce import dce
from pirlite.passes.decompose import decompose
from pirlite.passes.expand_batch_norm import expand_batch_norm
from pirlite.passes.expand_prelu import expand_prelu
from pirlite.passes.find_channel_shuffles import find_channel_shuffles
from pirlite.passes.find_quantized_products import find_quantized_products
from pirlite.passes.fold_constants import fold_constants
from pirlite.passes.fold_into_convolution import fold_into_convolution
from pirlite.passes.fold_padding import fold_padding
from pirlite.passes.fuse import fuse
from pirlite.passes.fuse_epilogues import fuse_epilogues
from pirlite.passes.fuse_prologues import fuse_prologues
from pirlite.passes.merge_convolutions import merge_convolutions
from pirlite.passes.partition import partition
from pirlite.passes.plugins import find_pass
from pirlite.passes.xdsl_passes import XdslStep, is_xdsl_step, pass_of_xdsl
from pirlite.runtime.errors import expect, mismatch
from pirlite.runtime.interruptions import reraise_interruption
from pirlite.runtime.tensor_type import HOST

_Step: TypeAlias = str | Pass | type[Pass] | Callable[..., object] | XdslStep
Pipeline: TypeAlias = _Step | Sequence[_Step]

_DEFAULT_PASSES = (
    dce,
    cse,
    decompose,
    expand_batch_norm,
    expand_prelu,
    find_channel_shuffles,
    find_quantized_products,
    fold_constants,
    canonicalize,
    attention_in_place,
    fold_into_convolution,
    merge_convolutions,
    channels_last,
    cancel_transposes,
    fold_padding,
    decompose,  # a recognised layer that has no kernel runs as its parts, which fuse
    cse,  # an image with several users has been transposed for each
    fold_constants,  # constant operands have been transposed too
    fuse_epilogues,
    fuse,
    fuse_prologues,
)

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_STEP = re.compile(rf"""\s*(-?)(\w[\w.-]*)\s*(?:\{{((?:{_STRING}|[^}}"'])*)\}})?\s*(?:,|$)""")
_OPTION = re.compile(
    rf"""\s*(\w+)\s*=\s*({_STRING}|\[(?:{_STRING}|[^\]"'])*\]|[^,\s]+)\s*(?:,|$|(?=\w))"""
)


def default_passes() -> list[str]:
    """Return the names of the passes that `compile` runs by default, in order.

    Returns:
        A new list, which you can edit and give as `passes`. A pass may occur more than once.

    Examples:
        >>> pl.default_passes()[:2]
        ['dce', 'cse']
    """
    return [each.name for each in _DEFAULT_PASSES]


def resolve(pipeline: Pipeline | None, place: str = HOST) -> list[Pass]:
    """Turns a pipeline into a list of passes. None stands for the default pipeline.

    If the device at `place` has passes of its own, those are the default ones.
    """
    accelerator = find_accelerator(place)
    own = accelerator.device.passes if accelerator else None
    default = _DEFAULT_PASSES if own is None else resolve(own)
    passes: list[Pass] = []
    listed = pipeline if isinstance(pipeline, list | tuple) else [pipeline]
    for step in [DEFAULT] if pipeline is None else listed:
        if isinstance(step, str):
            _add_from_text(passes, step, default)
        else:
            passes.append(_as_pass(step))
    return passes


def for_running(passes: list[Pass], place: str = HOST) -> list[Pass]:
    """Returns the passes with the options that `compile` sets to run at `place`.

    Kernels read float32 weights, and a device may have a kernel for an op outside the core.
    """
    changes: dict[type, dict[str, Any]] = {
        type(fold_constants): {"widen": True},
        type(decompose): {"place": place, "for_cpu": place == HOST},
        type(find_quantized_products): {"for_cpu": place == HOST},
        type(fuse_prologues): {"for_cpu": place == HOST},
    }
    return [_implying(x, changes[type(x)]) if type(x) in changes else x for x in passes]


def _implying(step: Pass, options: dict[str, Any]) -> Pass:
    changed = step.with_options(**options)
    vars(changed)["_implied"] = tuple(options)
    return changed


def with_partition(passes: list[Pass], engines: Sequence[str]) -> list[Pass]:
    """Adds the `partition` pass for the engines, unless the pipeline has it already.

    It goes before the passes that suit only pirlite's own kernels.
    """
    if not engines or any(type(each) is type(partition) for each in passes):
        return passes
    own = {
        each.name for each in (decompose, expand_batch_norm, channels_last, fuse_epilogues, fuse)
    }
    at = next((index for index, each in enumerate(passes) if each.name in own), len(passes))
    return [*passes[:at], partition.with_options(engines=engines), *passes[at:]]


def _as_pass(step: Any) -> Pass:
    if isinstance(step, type) and issubclass(step, Pass):
        return step.made({})
    if isinstance(step, Pass):
        return step
    if is_xdsl_step(step):
        return pass_of_xdsl(step)
    expect(callable(step) and not isinstance(step, type), "a pass, or its name", repr(step))
    name = getattr(step, "__name__", type(step).__name__)
    return make_pass(step, [], step, name, is_listed=False)


def _add_from_text(passes: list[Pass], text: str, default: Sequence[Pass]) -> None:
    for minus, name, options in _each(_STEP, text, "passes such as 'cse,my_pass{limit=3}'"):
        if name == DEFAULT and not minus:
            expect(not options, "no options for the default passes", options)
            passes += default
            continue
        cls = find_pass(name)
        if minus:
            is_there = any(type(each) is cls for each in passes)
            expect(is_there, f"{name} earlier in the pipeline, as in 'default,-{name}'", "none")
            passes[:] = [each for each in passes if type(each) is not cls]
        else:
            pairs = list(_each(_OPTION, options or "", f"options of {name} such as {{a=1, b=x}}"))
            given = {key: _value(value, cls.OPTIONS.get(key)) for key, value in pairs}
            expect(len(given) == len(pairs), f"each option of {name} once", options)
            passes.append(cls.made(given))


def _each(item: re.Pattern[str], text: str, wanted: str) -> Iterator[tuple[str, ...]]:
    position, text = 0, text.strip()
    while position < len(text):
        if not (found := item.match(text, position)):
            raise mismatch(wanted, repr(text[position:]))
        position = found.end()
        yield found.groups()


def _value(text: str, option: Field | None) -> Any:
    """Parses an option: a Python literal; `true`, `false`, `inf` or `nan`; or a bare string."""
    is_word = text[0] not in "\"'["
    if is_word and text != "None" and option and option.stored is Stored.STR:
        return text
    if text in ("true", "false", "inf", "-inf", "nan"):
        return text == "true" if text in ("true", "false") else float(text)
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError) as error:
        reraise_interruption(error)
        items = [item.strip() for item in text[1:-1].split(",") if item.strip()]
        return text if is_word else [_value(item, option) for item in items]
