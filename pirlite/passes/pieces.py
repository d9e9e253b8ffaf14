"""Pieces are named sub-patterns, which are expanded like macros before a pattern is read."""

import ast
import copy
import itertools
from collections.abc import Mapping
from typing import NamedTuple

from pirlite.runtime.errors import PirliteError, expect, mismatch

ANYTHING = "_"


def parse_expression(text: str) -> ast.expr:
    expect(isinstance(text, str), "a pattern such as 'relu(x)'", repr(text))
    try:
        return ast.parse(f"({text}\n)", mode="eval").body
    except SyntaxError as error:
        raise PirliteError(error.msg) from None


def is_hidden(name: str) -> bool:
    """Whether a variable is local to a piece. No pattern can spell such a name."""
    return "#" in name


def spelled_out(pattern: ast.expr, pieces: Mapping[str, str]) -> ast.expr:
    """Returns the pattern with every call of a piece expanded.

    `pieces` maps a heading such as "linear(x, w, bias)" to the pattern that it stands for.
    """
    expect(isinstance(pieces, Mapping), "a dict of pieces", repr(pieces))
    known = {}
    for heading, body in pieces.items():
        try:
            name, parameters = _heading(heading)
            known[name] = _Piece(parameters, parse_expression(body))
        except PirliteError as error:
            raise PirliteError(f"piece {heading!r}: {error}") from None
    expanded: ast.expr = _Expander(known).visit(pattern)
    return expanded


class _Piece(NamedTuple):
    parameters: list[str]
    body: ast.expr


def _heading(text: str) -> tuple[str, list[str]]:
    match parse_expression(text):
        case ast.Call(ast.Name(name), args, []) if all(isinstance(x, ast.Name) for x in args):
            return name, list(map(ast.unparse, args))
    raise mismatch("a heading such as 'linear(x, w, bias)'", repr(text))


class _Expander(ast.NodeTransformer):
    def __init__(self, pieces: Mapping[str, _Piece]) -> None:
        self.pieces, self.inside, self.uses = pieces, list[str](), itertools.count()

    def visit_Call(self, call: ast.Call) -> ast.AST:
        self.generic_visit(call)
        if (piece := self.pieces.get(name := ast.unparse(call.func))) is None:
            return call
        expect(name not in self.inside, f"piece {name} not to use itself", "that it does")
        given = dict(zip(piece.parameters, call.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        count = len(call.args) + len(call.keywords)
        fits = given.keys() == set(piece.parameters) and len(given) == count
        expect(fits, f"{name}({', '.join(piece.parameters)})", ast.unparse(call))
        body = _Substitution(given, f"#{next(self.uses)}").visit(copy.deepcopy(piece.body))
        self.inside.append(name)
        expanded: ast.AST = self.visit(body)
        self.inside.pop()
        return expanded


class _Substitution(ast.NodeTransformer):
    """Puts the arguments into a piece's body, and gives its other variables names of their own."""

    def __init__(self, arguments: Mapping[str, ast.expr], suffix: str) -> None:
        self.arguments, self.suffix = arguments, suffix

    def visit_Call(self, call: ast.Call) -> ast.Call:
        """Substitutes only in the arguments, since the name of an op is not a variable."""
        args, keywords = list(map(self.visit, call.args)), list(map(self.visit, call.keywords))
        return ast.Call(call.func, args, keywords)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        own, argument = ast.Name(node.id + self.suffix), self.arguments.get(node.id)
        if argument is None:
            return node if node.id == ANYTHING else own
        if isinstance(argument, ast.Name):
            return own if argument.id == ANYTHING else argument
        # A sub-pattern stands for one value, however often the body names it.
        is_a_value = any(isinstance(x, ast.Name) for x in ast.walk(argument))
        is_a_value &= not isinstance(argument, ast.List | ast.Tuple)
        return ast.NamedExpr(own, copy.deepcopy(argument)) if is_a_value else argument

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        target = self.visit_Name(node.target)
        if not isinstance(target, ast.Name):
            raise mismatch(
                f"a name as {node.target.id}, which the piece assigns", ast.unparse(target)
            )
        return ast.NamedExpr(target, self.visit(node.value))
