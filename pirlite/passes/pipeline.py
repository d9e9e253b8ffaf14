"""The passes that `compile` runs, in order."""

from collections.abc import Sequence

from pirlite.ir.program import Program
from pirlite.ir.verifier import verify
from pirlite.passes.channels_last import channels_last
from pirlite.passes.cse import cse
from pirlite.passes.dce import dce
from pirlite.passes.expand_batch_norm import expand_batch_norm
from pirlite.passes.fold_constants import fold_constants
from pirlite.passes.fold_into_convolution import fold_into_convolution
from pirlite.passes.fuse import fuse
from pirlite.passes.fuse_epilogues import fuse_epilogues
from pirlite.passes.rewrite import Pass

DEFAULT_PIPELINE: tuple[Pass, ...] = (
    dce,
    cse,
    expand_batch_norm,
    fold_constants,
    fold_into_convolution,
    channels_last,
    cse,  # an image with several users has been transposed for each
    fold_constants,  # and so have the constants
    fuse_epilogues,
    fuse,
)


def optimize(program: Program, pipeline: Sequence[Pass] = DEFAULT_PIPELINE) -> Program:
    """A new program, on which the passes have run."""
    verify(program)
    program = program.clone()
    for run in pipeline:
        run(program)
    return program
