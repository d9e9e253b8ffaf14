"""This module tokenises the text form, and words the errors that point at a token."""

import re

import attrs

from pirlite.runtime.errors import PirliteError

_TOKEN = re.compile(
    r"""(?:\s+|//[^\n]*)*+(?:
        (?P<tensor>tensor<[^<>\n]*>)
      | (?P<value>%[\w.]+)
      | (?P<string>"(?:[^"\\\n]|\\.)*+")
      | (?P<bits>0x[0-9A-Fa-f]{16}\b)
      | (?P<number>-?(?:inf\b|nan\b|[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?))
      | (?P<word>\^?[A-Za-z_][\w.]*)
      | (?P<end>\Z)
      | (?P<mark>.)
    )""",
    re.VERBOSE | re.ASCII,
)


@attrs.frozen
class Token:
    kind: str
    text: str
    line: int
    column: int
    offset: int


class Tokens:
    """A stream of tokens with one token of lookahead, `next`."""

    PATTERN = _TOKEN
    """The regular expression, with a named group for each kind of token."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = self.PATTERN.finditer(text)
        self.next = Token("start", "", 1, 1, 0)
        self.take()

    def take(self) -> Token:
        taken = self.next
        if taken.kind != "end":
            match = next(self._matches)
            kind = str(match.lastgroup)
            offset = match.start(kind)
            line, column = taken.line, taken.column + offset - taken.offset
            if breaks := self._text.count("\n", taken.offset, offset):
                line, column = line + breaks, offset - self._text.rfind("\n", 0, offset)
            self.next = Token(kind, match[kind], line, column, offset)
        return taken

    def accept(self, text: str) -> bool:
        found = self.next.text == text
        if found:
            self.take()
        return found

    def expect(self, *texts: str) -> None:
        for text in texts:
            if not self.accept(text):
                raise self.unexpected(repr(text))

    def expect_kind(self, kind: str, description: str) -> Token:
        if self.next.kind != kind:
            raise self.unexpected(description)
        return self.take()

    def unexpected(self, expected: str) -> PirliteError:
        found = "the end of the text" if self.next.kind == "end" else repr(self.next.text)
        return self.error(self.next, f"expected {expected}, found {found}")

    def position(self, token: Token) -> str:
        return f"line {token.line}"

    def error(self, token: Token, message: object) -> PirliteError:
        start = self._text.rfind("\n", 0, token.offset) + 1
        line = self._text[start:].partition("\n")[0].rstrip()
        caret = " " * (token.offset - start) + "^"
        return PirliteError(f"{message}\n  at {self.position(token)}\n    {line}\n    {caret}")
