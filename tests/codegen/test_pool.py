import pirlite as pl
from tests.support import noise, program_of


def compiled_for(slope):
    run = pl.compile(program_of(lambda b, x: b.hardsigmoid(x @ noise(3, 5), slope), x=[2, 3]))
    return run.stats.kernels_compiled


def test_programs_share_code_but_only_for_the_same_formula():
    assert [compiled_for(slope) for slope in (0.1234, 0.1234, 0.0, -0.0)] == [1, 0, 1, 1]
