import pirlite as pl
from tests.support import assert_matches_reference, noise, program_of

NHWC = {"data_format": "NHWC"}


def check(function, declared, sizes):
    """Every op is generated, every size is right, and no size compiles anything."""
    program = program_of(function, **declared)
    run = pl.compile(program, threads=3)
    compiled = run.stats.kernels_compiled
    for shapes in sizes:
        feeds = {name: noise(*shape) for name, shape in zip(declared, shapes, strict=True)}
        assert_matches_reference(program, feeds, run=run)
        assert (run.stats.fallback_ops, run.stats.kernels_compiled) == ([], compiled)


def check_on_images(function, channels, least):
    sizes = [(1, least, least), (3, least + 2, least + 9), (1, least + 24, least + 31), (0, 20, 20)]
    check(function, {"x": [None, None, None, channels]}, [[(*size, channels)] for size in sizes])


def window_options(r):
    return {
        "strides": [r.randint(1, 3), r.randint(1, 3)],
        "paddings": [r.randint(0, 3) for _ in range(4)],
        "padding_algorithm": r.choice(["EXPLICIT", "EXPLICIT", "SAME", "VALID"]),
        **NHWC,
    }


def with_epilogue(b, y):
    return b.hardswish(y + noise(y.shape[-1])) * 0.5
