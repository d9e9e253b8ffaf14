"""This module sets size limits, so that a bad file is refused before it exhausts the memory.

The limits are far above real use, and the `PIRLITE_MAX_*` environment variables override them.
"""

import os
from typing import Literal, TypeAlias, get_args

from pirlite.runtime.errors import PirliteError, mismatch

_DEFAULTS = {"PROGRAM_BYTES": 2**26, "OPS": 200_000, "NESTING": 16, "TENSOR_BYTES": 2**34}


_Limit: TypeAlias = Literal["PROGRAM_BYTES", "OPS", "NESTING", "TENSOR_BYTES"]

ALWAYS_ALLOWED_BYTES = 2**20
"""Tensors up to this size skip the check, which saves small calls from reading the environment."""


def limit_of(limit: _Limit) -> int:
    given = os.environ.get(variable := f"PIRLITE_MAX_{limit}")
    if given and not (given.isdecimal() and len(given) < 19):
        raise mismatch(f"a whole number as {variable}", repr(given))
    return int(given or _DEFAULTS[limit])


def all_limits() -> list[int]:
    return list(map(limit_of, get_args(_Limit)))


def expect_within(limit: _Limit, found: int, what: object) -> None:
    if found > (most := limit_of(limit)):
        variable = f"PIRLITE_MAX_{limit}"
        unit = {"OPS": "ops", "NESTING": "levels of nesting"}.get(limit, "bytes")
        raise PirliteError(
            f"{what} has {found} {unit}, and the limit is {most}; if that is meant, set {variable}"
        )
