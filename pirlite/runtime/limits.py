"""Limits far above real use, so that a bad file is refused before it takes the machine's memory."""

import os
from typing import Literal

from pirlite.runtime.errors import PirliteError, mismatch

_DEFAULTS = {"PROGRAM_BYTES": 2**26, "OPS": 200_000, "NESTING": 16, "TENSOR_BYTES": 2**34}


def expect_within(
    limit: Literal["PROGRAM_BYTES", "OPS", "NESTING", "TENSOR_BYTES"], found: int, what: object
) -> None:
    variable = f"PIRLITE_MAX_{limit}"
    given = os.environ.get(variable)
    if given and not (given.isdecimal() and len(given) < 19):
        raise mismatch(f"a whole number as {variable}", repr(given))
    if found > (most := int(given or _DEFAULTS[limit])):
        unit = {"OPS": "ops", "NESTING": "levels of nesting"}.get(limit, "bytes")
        raise PirliteError(
            f"{what} has {found} {unit}, and the limit is {most}; if that is meant, set {variable}"
        )
