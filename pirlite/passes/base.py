"""This module defines `Pass`: a name, typed options, and a function that edits a program."""

import inspect
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self, dataclass_transform

import attrs

from pirlite.dialects.rank_guesses import finalize_guesses
from pirlite.ir import location
from pirlite.ir.fields import REQUIRED, Field
from pirlite.ir.program import Program
from pirlite.runtime.errors import PirliteError, cause_of, expect, mismatch, unknown
from pirlite.runtime.interruptions import reraise_interruption

PASSES: dict[str, type["Pass"]] = {}
"""Every pass class, by its name."""
DEFAULT = "default"
"""In a pipeline, this stands for the default passes."""

_EMPTY = inspect.Parameter.empty


@dataclass_transform(kw_only_default=True, eq_default=False)
class Pass:
    """The base class of passes, which edit a program in place.

    Subclass it and define `run`. Defining a subclass registers it under its name in snake case, or
    under the name given as in `class Mine(Pass, name="other")`. Annotated attributes are the
    pass's options: each is a bool, int, float, str, Literal or a list of those. Call an instance
    with a program to run it.

    Args:
        **options: Values for the options. Those without a default are required.

    Raises:
        PirliteError: If an option is unknown, missing or of the wrong type.
    """

    name: ClassVar[str]
    """The name by which pipelines and error messages refer to the pass."""
    OPTIONS: ClassVar[dict[str, Field]] = {}
    _implied: ClassVar[tuple[str, ...]] = ()
    """The options that `compile` set. The user wrote none of them, so the text leaves them out."""

    def __init_subclass__(cls, name: str | None = None, is_listed: bool = True) -> None:
        """Collects the subclass's options, and registers it in `PASSES`.

        By default `FoldScales` is named `fold_scales`. A name that starts with _ is not registered.
        """
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()
        cls.name = name or vars(cls).get("name") or words
        cls.OPTIONS = {  # inherited options may get new defaults
            key: attrs.evolve(option, default=vars(cls).get(key, option.default))
            for key, option in cls.OPTIONS.items()
        }
        for key, annotation in inspect.get_annotations(cls, eval_str=True).items():
            if ClassVar not in (annotation, typing.get_origin(annotation)):
                cls.OPTIONS[key] = _option(cls.name, key, annotation, vars(cls).get(key, REQUIRED))
        if is_listed and re.fullmatch(r"[A-Za-z][\w.-]*", cls.name):
            is_taken = cls.name == DEFAULT or (
                cls.name in PASSES and PASSES[cls.name].is_built_in()
            )
            expect(not is_taken, "a name for the pass that pirlite does not use", repr(cls.name))
            PASSES[cls.name] = cls

    def __init__(self, **options: Any) -> None:
        vars(self).update(self.checked(options))

    def run(self, program: Program) -> None:
        """Edit the program in place. Every subclass defines this method.

        Args:
            program: The program to edit. The options are attributes of `self`.
        """
        raise PirliteError("the pass does nothing: define `run`")

    def __call__(self, program: Program) -> None:
        """Call `run`. An error in it becomes a `PirliteError` naming the pass and the line."""
        if not isinstance(program, Program):
            raise mismatch("a Program, or `with_options`", repr(program))
        finalize_guesses(program)
        try:
            returned = typing.cast(Any, self).run(program)
        except Exception as error:
            reraise_interruption(error)
            is_ours, cause = isinstance(error, PirliteError), cause_of(error)
            line = location.describe(location.of_exception(error))
            line = "" if line in cause else line
            raise PirliteError(f"pass {self}: {cause}{line}") from (None if is_ours else error)
        if isinstance(returned, Program) and returned is not program:
            raise PirliteError(f"pass {self} returned a program; it must edit the one that it gets")

    def with_options(self, **options: Any) -> Self:
        """Return a new instance of this pass, with some options changed.

        Args:
            **options: The new values. The other options keep their current ones.

        Raises:
            PirliteError: If an option is unknown or of the wrong type.
        """
        return self.made(self.options | options)

    @classmethod
    def made(cls, given: Mapping[str, Any]) -> Self:
        """Returns an instance with the given options, even if the class has its own constructor."""
        options, taken = cls.checked(given), inspect.signature(cls).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in taken.values())
        try:
            made = cls(**{key: x for key, x in options.items() if takes_any or key in taken})
        except TypeError as error:
            advice = "make its arguments annotated attributes, or give an instance"
            raise PirliteError(f"pass {cls.name}: {error}; {advice}") from error
        vars(made).update(options)
        return made

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.OPTIONS}

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Validates the given options, and returns them with the defaults filled in."""
        for name in given.keys() - cls.OPTIONS.keys():
            advice = "; to be an option, it needs an annotation" * hasattr(cls, name)
            raise PirliteError(f"pass {cls.name}: {unknown('option', name, cls.OPTIONS)}{advice}")
        options = {}
        for name, field in cls.OPTIONS.items():
            assert field.convert
            try:
                expect(name in given or field.default is not REQUIRED, "a value", "none")
                options[name] = field.convert(given.get(name, field.default))
            except PirliteError as error:
                raise PirliteError(f"pass {cls.name}: option {name}: {error}") from None
        return options

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("pirlite.")

    def __str__(self) -> str:
        """Returns the pass as pipeline text, such as `my_pass{limit=3}`."""
        changed = ", ".join(
            f"{name}={list(value) if isinstance(value, tuple) else value!r}"
            for name, value in self.options.items()
            if value != self.OPTIONS[name].default and name not in self._implied
        )
        return f"{self.name}{{{changed}}}" if changed else self.name

    def __repr__(self) -> str:
        return f"<Pass {self}>"


def register_pass(function: Callable[..., object]) -> Pass:
    """Turn a function into a pass, and register it under the function's name.

    Use it as a decorator. The pass replaces an earlier one of that name.

    Args:
        function: Takes a program and edits it in place. Its further arguments are the pass's
            options, and need defaults. `list_passes` shows the first line of its docstring.

    Returns:
        The pass, with its default options.

    Raises:
        PirliteError: If `function` is not a function of a program, an option is invalid, or a
            built-in pass has that name.
    """
    expect(inspect.isfunction(function), "a function; a class derives from Pass", repr(function))
    return pass_of_function(function)


def pass_of_function(function: Callable[..., object], name: str | None = None) -> Pass:
    parameters = list(inspect.signature(function).parameters)
    expect(parameters, "a function that takes the program", "one without arguments")
    return make_pass(function, parameters[1:], function, name)


def make_pass(
    function: Callable[..., object],
    options: Sequence[str],
    run: Callable[..., object],
    name: str | None = None,
    is_listed: bool = True,
) -> Pass:
    """Returns a pass that calls `run`, with the name and the docstring of `function`.

    `options` names the parameters of `function` that become the pass's options.
    """
    name, parameters = name or function.__name__, inspect.signature(function).parameters
    members: dict[str, Any] = {key: parameters[key].default for key in options}
    for key, default in members.items():
        expect(default is not _EMPTY, f"a default for option {key} of pass {name}", "none")
    types = {key: _type_of(parameters[key], function) for key in options}
    members |= {"__annotations__": types, "__doc__": function.__doc__}
    members["__module__"] = getattr(function, "__module__", "")
    members["run"] = lambda self, program: run(program, **self.options)
    made: Pass = type(name, (Pass,), members, name=name, is_listed=is_listed)()
    return made


def _type_of(option: inspect.Parameter, function: Callable[..., object]) -> Any:
    if isinstance(option.annotation, str):
        return typing.get_type_hints(function)[option.name]
    return type(option.default) if option.annotation is _EMPTY else option.annotation


def _option(owner: str, name: str, annotation: Any, default: Any) -> Field:
    if typing.get_origin(annotation) in (list, tuple):
        annotation = Sequence[typing.get_args(annotation)[0]]  # type: ignore[misc]
    try:
        expect(name != "name" and not hasattr(Pass, name), "a name that Pass does not use", name)
        expect(annotation is not type(None), "an annotation such as `int | None`", "none")
        field = Field.declared_as(name, annotation, default)
        expect(not field.is_operand, "a number, a string or a list", "a Value")
    except PirliteError as error:
        raise PirliteError(f"pass {owner}: option {name}: {error}") from None
    return field
