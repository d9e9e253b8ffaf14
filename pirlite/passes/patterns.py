"""`parse_pattern` reads a pattern: a Python expression of the builder calls that would make ops."""

import ast
import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from pirlite.ir.fields import REQUIRED, Field, Holds, Role
from pirlite.ir.op import Op
from pirlite.ir.registry import op_called
from pirlite.passes.pieces import ANYTHING, is_hidden, parse_expression, spelled_out
from pirlite.runtime.errors import PirliteError, expect, mismatch, unknown
from pirlite.runtime.interruptions import reraise_interruption

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.MatMult: "matmul",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "elementwise_pow",
}


@attrs.frozen
class PatternVariable:
    """A name that matches any value, and the same one wherever it appears."""

    name: str
    of: "Pattern | None" = None
    """The sub-pattern that the value must also match, for `name := pattern`."""


@attrs.frozen
class Fixed:
    """An attribute's value, a number as an operand, or None for an absent operand."""

    value: Any


@attrs.frozen
class CallPattern:
    """Matches the result of an op, as `relu(x)` or `x + y` does."""

    forms: Mapping[str, Mapping[str, "Pattern"]]
    """For each op name that may match, the pattern for each of the op's fields."""
    result: int | None = None
    """The index of the matched result, for an op that has several."""


@attrs.frozen
class Alternatives:
    options: tuple["Pattern", ...]
    """The patterns to try, in order."""


Pattern: TypeAlias = PatternVariable | Fixed | CallPattern | Alternatives | tuple["Pattern", ...]


@attrs.frozen
class Roots:
    """A whole parsed pattern: its root patterns, and the names of its variables."""

    patterns: tuple[Pattern, ...]
    """A pattern for each op that a match replaces."""
    variables: list[str]


def parse_pattern(text: str, pieces: Mapping[str, str] | None = None) -> Roots:
    reader = _PatternReader()
    try:
        whole = spelled_out(parse_expression(text), {} if pieces is None else pieces)
        roots = whole.elts if isinstance(whole, ast.Tuple) and whole.elts else [whole]
        patterns = tuple(map(reader.root, roots))
    except PirliteError as error:
        raise PirliteError(f"pattern {text!r}: {error}") from None
    return Roots(patterns, [name for name in reader.variables if not is_hidden(name)])


def calls_at(root: Pattern) -> list[tuple[CallPattern | None, list[str]]]:
    """Lists each call that a root may match, with the variables that name its result.

    None stands for an alternative that is not a plain call.
    """
    match root:
        case CallPattern(result=None):
            return [(root, [])]
        case Alternatives(options):
            return [found for option in options for found in calls_at(option)]
        case PatternVariable(name, inner) if inner is not None:
            return [(call, [*names, name]) for call, names in calls_at(inner)]
    return [(None, [])]


class _PatternReader:
    def __init__(self) -> None:
        self.variables: dict[str, None] = {}

    def root(self, node: ast.expr) -> Pattern:
        is_bare = _op_names(node) is not None
        pattern = self.pattern(ast.Call(node, [ast.Constant(...)], []) if is_bare else node)
        is_an_op = all(call is not None for call, _ in calls_at(pattern))
        expect(is_an_op, "an op, such as relu(x)", ast.unparse(node))
        return pattern

    def pattern(self, node: ast.expr) -> Pattern:
        match node:
            case ast.BinOp(left, ast.BitOr(), right) if _op_names(node) is None:
                return Alternatives((self.operand(left), self.operand(right)))
            case ast.Call(ast.Name("optional")):
                return self.optional(node)
            case ast.Name(name):
                return self.variable(name)
            case ast.NamedExpr(ast.Name(name), inner):
                return self.variable(name, self.pattern(inner))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return self.call([_OPERATORS[type(operator)]], [left, right], [])
            case ast.Call(function, args, keywords) if names := _op_names(function):
                return self.call(names, args, keywords)
            case ast.Subscript(ast.Call() as inner, ast.Constant(int(index))):
                if isinstance(call := self.pattern(inner), CallPattern):
                    return attrs.evolve(call, result=index)
        raise mismatch("a name or a call of an op, such as greater_than(x, y)", ast.unparse(node))

    def optional(self, node: ast.Call) -> Pattern:
        """Reads `optional(op(x, ...))`, which matches the op, or else just its first operand."""
        match node.args, node.keywords:
            case [ast.Call(args=[first, *_]) | ast.BinOp(left=first) as op], []:
                if isinstance(whole := self.pattern(op), CallPattern):
                    return Alternatives((whole, self.operand(first)))
        raise mismatch("one op with an operand, as in optional(cast(x, ...))", ast.unparse(node))

    def variable(self, name: str, of: Pattern | None = None) -> PatternVariable:
        expect(name not in ("b", "op"), "a name other than b and op, which are taken", name)
        if name != ANYTHING:
            self.variables[name] = None
        return PatternVariable(name, of)

    def call(
        self, names: list[str], args: Sequence[ast.expr], keywords: Sequence[ast.keyword]
    ) -> CallPattern:
        forms = {}
        for cls in map(op_called, names):
            try:
                forms[cls.name] = self.fields(cls, args, keywords)
            except PirliteError as error:
                raise PirliteError(f"{cls.name}: {error}") from None
        return CallPattern(forms)

    def fields(
        self, cls: type[Op], args: Sequence[ast.expr], keywords: Sequence[ast.keyword]
    ) -> dict[str, Pattern]:
        """Returns each field's pattern. Without `...`, omitted fields must be at their default."""
        is_open = bool(args) and ast.unparse(args[-1]) == "..."
        args = args[: len(args) - is_open]
        expect(len(args) <= len(cls.FIELDS), f"at most {len(cls.FIELDS)} arguments", len(args))
        given = dict(zip(cls.FIELDS, args, strict=False))
        for name, node in list(given.items())[:-1]:
            is_bare = _takes_several(cls.FIELDS[name]) and isinstance(node, ast.Name)
            expect(not is_bare, f"[a, list] as {name}, or keywords after it", ast.unparse(node))
        for keyword in keywords:
            name = str(keyword.arg).removesuffix("_")
            if name not in cls.FIELDS:
                raise unknown("attribute", name, cls.FIELDS)
            expect(name not in given, f"{name} once", "it twice")
            given[name] = keyword.value
        patterns = {name: self.field(cls.FIELDS[name], node) for name, node in given.items()}
        for name in () if is_open else (name for name in cls.FIELDS if name not in given):
            if cls.FIELDS[name].default is REQUIRED:
                raise PirliteError(f"missing {name}; give it, or `...` for any")
            patterns[name] = Fixed(cls.FIELDS[name].default)
        return patterns

    def field(self, field: Field, node: ast.expr) -> Pattern:
        if _takes_several(field) and isinstance(node, ast.List | ast.Tuple):
            return tuple(map(self.operand, node.elts))
        if field.is_operand:
            return self.operand(node)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            return Alternatives((self.field(field, node.left), self.field(field, node.right)))
        if isinstance(node, ast.Name):
            meant = _constant_meant_by(node.id.partition("#")[0], field)
            expect(
                meant is None, f"{meant} as {field.name}", f"{node.id}, which would match anything"
            )
            return self.variable(node.id)
        assert field.convert
        try:
            return Fixed(field.convert(ast.literal_eval(node)))
        except (ValueError, TypeError) as error:
            reraise_interruption(error)
            raise mismatch(f"a name or a constant as {field.name}", ast.unparse(node)) from None
        except PirliteError as error:
            raise PirliteError(f"{field.name}: {error}") from None

    def operand(self, node: ast.expr) -> Pattern:
        match node:
            case ast.Constant(int() | float() | None as value):
                return Fixed(value)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float())):
                return Fixed(ast.literal_eval(node))
        return self.pattern(node)


def _takes_several(field: Field) -> bool:
    return field.role is Role.OPERANDS or field.holds is Holds.VECTOR


def _constant_meant_by(name: str, field: Field) -> str | None:
    """Returns the literal that a bare word such as `true`, `int64` or `NHWC` was meant to be."""

    def is_valid(word: str) -> bool:
        with contextlib.suppress(PirliteError):
            return field.convert is not None and field.convert(word) is not None
        return False

    if name in ("true", "false"):
        return name.capitalize()
    return repr(name) if len(name) > 2 and is_valid(name) and not is_valid("?!") else None


def _op_names(node: ast.expr) -> list[str] | None:
    """The names in `relu`, `demo.leaky` or `conv2d | depthwise_conv2d`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
        left, right = _op_names(node.left), _op_names(node.right)
        return left and right and left + right
    return [ast.unparse(node)] if isinstance(node, ast.Name | ast.Attribute) else None
