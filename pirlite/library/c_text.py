"""Writes Python values as C. Strings are escaped, so a name in a model cannot become code."""

import re
from collections.abc import Iterable


class Code(str):
    """Text that is C already."""


def spelled(value: object) -> str:
    """Returns a value as C source. A tuple becomes the initialiser of a struct or an array."""
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        data = value.encode(errors="backslashreplace").decode("latin-1")
        return '"' + re.sub(r"[^\w .,:;()\[\]+=-]", _octal, data, flags=re.ASCII) + '"'
    if isinstance(value, tuple | bytes):
        return "{" + ",".join(map(spelled, value)) + "}"
    assert isinstance(value, int)
    return str(int(value))


def _octal(found: re.Match[str]) -> str:
    return f"\\{ord(found[0]):03o}"


def array_of(type: str, items: Iterable[object]) -> Code:
    """Returns a C array literal, with a last item of zeros that ends it and keeps it non-empty."""
    return Code(f"(const {type}[]){{{','.join([*map(spelled, items), _zeros(type)])}}}")


def _zeros(type: str) -> str:
    return "0" if type.endswith(("_t", "const")) else "{0}"
