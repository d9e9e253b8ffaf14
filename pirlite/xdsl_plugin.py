"""This entry point registers the dialects of the generic form with `xdsl-opt`.

Every run of `xdsl-opt` loads this module, and stops if the import fails or if two packages claim
one dialect name. So the module imports pirlite's ops only when a text uses them, and claims only
two dialects.
"""

from functools import partial

from xdsl.ir import Dialect
from xdsl.universe import Universe


def _dialect(name: str) -> Dialect:
    from pirlite.dialects.generic import generic_dialect

    return generic_dialect(name)


UNIVERSE = Universe(all_dialects={name: partial(_dialect, name) for name in ("pd_op", "pirlite")})
