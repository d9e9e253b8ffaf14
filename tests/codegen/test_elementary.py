"""The generated float32 functions, over the whole range. The bounds are those of the manual."""

import math
import re

import numpy as np
import pytest

import pirlite as pl
from tests.support import ROOT, program_of

EXACT = {
    "erf": np.vectorize(math.erf),
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "pow": np.power,
}
BOUNDS = dict(re.findall(r"(?m)^\| `(\w+)` \| ([\d.]+) \|", (ROOT / "docs/numbers.md").read_text()))
EDGES = [
    0.0,
    1e-45,
    1e-39,
    1.1754944e-38,
    0.5,
    1,
    2,
    3,
    88.72,
    88.73,
    103.9,
    3.4028235e38,
    np.inf,
    np.nan,
]


def whole_range():
    spread = np.arange(0, 2**32, 16411).astype("uint32").view("float32")
    near_quarter_turns = np.arange(1, 9000) * (np.pi / 2)
    dense = np.concatenate([EDGES, np.linspace(0, 105, 30000), near_quarter_turns]).astype(
        "float32"
    )
    return np.concatenate([spread, dense, -dense])


def assert_within(bound, actual, exact):
    rounded = exact.astype("float32")
    is_special = ~np.isfinite(rounded) | (exact == 0)
    np.testing.assert_array_equal(actual[is_special], rounded[is_special])
    np.testing.assert_array_equal(*(np.signbit(x[exact == 0]) for x in (actual, exact)))
    unit = np.exp2(np.frexp(exact)[1].clip(-125) - 24.0)
    assert (np.abs(actual - exact) / unit)[~is_special].max() <= bound


def test_the_manual_has_a_bound_for_each():
    assert BOUNDS.keys() >= {"exp", "log", "tanh", "erf", "sigmoid", "pow", "sin", "cos"}


@pytest.mark.usefixtures("any_target")
@pytest.mark.parametrize("name", BOUNDS)
def test_the_error_is_within_its_bound(name):
    feeds = {"x": whole_range()}
    with np.errstate(all="ignore"):
        if name == "pow":
            spread = np.random.default_rng(0).uniform(-155, 135, len(feeds["x"]))
            exponents = (spread / np.log2(abs(feeds["x"]))).astype("float32")
            exponents[::2] = exponents[::2].round()
            pairs = np.meshgrid(*[np.array([*EDGES, *np.negative(EDGES)], "float32")] * 2)
            feeds = {
                key: np.append(x, pair)
                for key, x, pair in zip("xy", (feeds["x"], exponents), pairs, strict=True)
            }
        method = getattr(pl.Builder, "elementwise_pow" if name == "pow" else name)
        run = pl.compile(program_of(method, **dict.fromkeys(feeds, (None,))))
        exact = (EXACT.get(name) or getattr(np, name))(
            *(x.astype("float64") for x in feeds.values())
        )
        assert_within(float(BOUNDS[name]), run(feeds)["y0"], exact)
    assert run.stats.fallback_ops == []
