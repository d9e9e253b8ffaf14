"""Tells `xdsl-opt` about the dialects of the generic form, through an entry point.

Every run of `xdsl-opt` loads this, and stops if it fails or if two packages claim one name. So it
imports pirlite's ops only when a text uses them, and claims only two dialects.
"""

from functools import partial

from xdsl.ir import Dialect
from xdsl.universe import Universe


def _dialect(name: str) -> Dialect:
    from pirlite.dialects.generic import generic_dialect

    return generic_dialect(name)


UNIVERSE = Universe(all_dialects={name: partial(_dialect, name) for name in ("pd_op", "pirlite")})
