"""Cuts the text form into tokens, and words errors about them."""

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
    offset: int


class Tokens:
    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = _TOKEN.finditer(text)
        self.next = Token("start", "", 1, 0)
        self.take()

    def take(self) -> Token:
        taken = self.next
        if taken.kind != "end":
            match = next(self._matches)
            kind = str(match.lastgroup)
            line = taken.line + self._text.count("\n", taken.offset, match.start(kind))
            self.next = Token(kind, match[kind], line, match.start(kind))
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

    def error(self, token: Token, message: object) -> PirliteError:
        start = self._text.rfind("\n", 0, token.offset) + 1
        line = self._text[start:].partition("\n")[0].rstrip()
        caret = " " * (token.offset - start) + "^"
        return PirliteError(f"{message}\n  at line {token.line}\n    {line}\n    {caret}")
