import pytest

import pirlite as pl
from tests.support import program_of


def test_a_use_before_its_definition_is_refused():
    program = program_of(lambda b, x: b.exp(b.relu(x)), x=[2])
    _, relu, exp, _ = program.ops
    exp.detach()
    program.module.body.block.insert_op_before(exp, relu)
    for check in (pl.verify, pl.lower, pl.compile):
        with pytest.raises(pl.PirliteError, match="exp: operand 0 is used before it is defined"):
            check(program)


def test_a_group_cannot_see_the_values_outside_it():
    kernels = pl.compile(program_of(lambda b, x: b.exp(b.relu(x)), x=[2]), opt=1).kernels
    data, group, _ = kernels.ops
    group.members[0].operands = [data.result.ssa]
    with pytest.raises(pl.PirliteError, match="relu: operand 0 is used before it is defined"):
        pl.verify(kernels)


def test_a_clone_is_independent():
    program = program_of(lambda b, x: x * [1, 2], x=[2])
    text, clone = str(program), program.clone()
    pl.Builder(clone).fetch(clone.ops[0].result * [3, 4], "more")
    assert (str(program), len(program.weights)) == (text, 1)
    assert list(clone.outputs) == ["y0", "more"]
