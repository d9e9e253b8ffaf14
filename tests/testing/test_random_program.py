import random

import numpy as np
import pytest

import pirlite as pl
from pirlite.debug.compare import compare, tolerances
from pirlite.ir.registry import OPS
from tests.support import seeds


@pytest.mark.parametrize("seed", seeds(60))
def test_default_against_the_reference(seed):
    program, feeds = pl.random_program(seed)
    actual, expected = (pl.compile(program, opt)(feeds) for opt in (2, 0))
    assert list(actual) == list(expected)
    if any(compare(actual[name], expected[name], tolerances(None)) for name in expected):
        verdict = pl.blame(program, feeds)
        assert verdict.ok, verdict


@pytest.mark.parametrize("seed", seeds(25, first=100))
def test_the_passes_in_any_order(seed):
    passes = random.Random(seed).choices(pl.default_passes(), k=8)
    verdict = pl.blame(*pl.random_program(seed), passes, opt=1)
    assert verdict.ok, verdict


def test_a_seed_gives_one_program():
    (first, feeds), (second, again) = pl.random_program(5), pl.random_program(5)
    assert str(first) == str(second) != str(pl.random_program(6)[0])
    np.testing.assert_equal((feeds, first.weights), (again, second.weights))


def test_the_programs_are_varied():
    cases = [pl.random_program(seed, 30) for seed in range(40)]
    ops = [op for program, _ in cases for op in program.walk()]
    arrays = [array for _, feeds in cases for array in feeds.values()]
    assert {"pd_op.if", "pd_op.while"} < {op.name for op in ops}
    assert len({op.name for op in ops}) > 140
    assert any(op.late_arguments for op in ops)
    assert any(None in type.shape for program, _ in cases for type in program.inputs.values())
    assert any(len(value.users) > 2 for op in ops for value in op.outputs)
    assert any(op.x.shape != op.y.shape != () for op in ops if op.name == "pd_op.multiply")
    assert all(any(test(array).any() for array in arrays) for test in (np.isnan, np.isinf))
    assert len({array.dtype for array in arrays}) > 3


@pytest.mark.parametrize("name", [x for x, cls in OPS.items() if list(cls.samples())][::7])
def test_it_makes_the_op_that_it_is_asked_for(name):
    if OPS[name].HAS_EFFECT:
        with pytest.raises(pl.PirliteError, match="samples and no effect"):
            pl.random_program(0, ops=[name])
    else:
        assert pl.find(pl.random_program(0, 6, ops=[name], control_flow=False)[0], name)


def test_it_shows_a_rule_that_is_wrong_only_for_special_values():
    wrong = pl.rewrite("x - x")(lambda b, x: b.full_like(x, 0))

    def is_caught(**options):
        cases = (pl.random_program(seed, ops=["subtract"], **options) for seed in range(15))
        return not all(pl.blame(*case, wrong, opt=1).ok for case in cases)

    assert is_caught()
    assert not is_caught(special_values=False)
