"""Generated kernels against the reference: seeded attributes, and several sizes for each."""

import random

import pytest

import pirlite as pl
from tests.codegen.support import NHWC, check, check_on_images, window_options, with_epilogue
from tests.support import assert_close, assert_matches_reference, noise, program_of, seeds

pytestmark = pytest.mark.usefixtures("any_target_or_device")


@pytest.mark.parametrize("seed", range(10))
def test_convolution(seed):
    r = random.Random(seed)
    groups, inputs, outputs = (
        r.choice([1, 1, 3]),
        r.choice([1, 3, 10]),
        r.choice([2, 8, 21, 42, 70]),
    )
    filter = noise(groups * outputs, inputs, r.randint(1, 5), r.randint(1, 3))
    options = window_options(r) | {
        "dilations": [r.randint(1, 2), r.randint(1, 2)],
        "groups": groups,
    }
    check_on_images(
        lambda b, x: with_epilogue(b, b.conv2d(x, filter, **options)), groups * inputs, 9
    )


@pytest.mark.parametrize("seed", seeds(6))
def test_convolution_of_few_channels(seed):
    r = random.Random(seed)
    filter = noise(r.choice([8, 21, 64]), r.randint(1, 4), r.randint(2, 7), r.randint(1, 7))
    options = window_options(r)

    def network(b, x):
        return with_epilogue(b, b.conv2d(x, filter, **options))

    sizes = [(1, 7, 7), (2, 9, 400), (0, 8, 8)]  # the wide one takes several tasks for a row
    check(network, {"x": [None] * 3 + [filter.shape[1]]}, [[(*x, filter.shape[1])] for x in sizes])


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((21, 1, 1, 2048), {"strides": [1, 128]}),
        ((2, 19, 2, 40), {"paddings": [1, 0]}),
        ((6, 2, 2, 128), {"paddings": [0, 64], "groups": 2, "dilations": [1, 2]}),
    ],
)
def test_convolution_with_a_long_window(shape, options):
    filter, channels = noise(*shape), shape[1] * options.get("groups", 1)
    sizes = [[(2, 2, 2 * shape[3] + more, channels)] for more in (0, 37)]
    check(
        lambda b, x: b.conv2d(x, filter, **options, **NHWC), {"x": [None] * 3 + [channels]}, sizes
    )


@pytest.mark.parametrize("outputs", [1, 13, 24, 100, 125])
def test_pointwise_convolution_with_a_residual(outputs):
    first, second = noise(outputs, 5, 1, 1), noise(outputs, 5, 1, 1)

    def network(b, x):
        y = b.relu(b.conv2d(x, first, **NHWC) + b.conv2d(x, second, **NHWC))
        mean = b.pool2d(x, 1, adaptive=True, pooling_type="avg", **NHWC)
        return y * b.conv2d(mean, first, **NHWC)

    check_on_images(network, 5, 1)


@pytest.mark.parametrize("seed", range(10))
def test_depthwise_convolution(seed):
    r = random.Random(seed)
    channels = r.choice([1, 7, 16, 37])
    filter = noise(channels, 1, r.randint(1, 5), r.randint(1, 5))
    options = window_options(r) | {
        "dilations": [r.randint(1, 2), r.randint(1, 2)],
        "groups": channels,
    }
    check_on_images(lambda b, x: with_epilogue(b, b.conv2d(x, filter, **options)), channels, 9)


@pytest.mark.parametrize("seed", range(6))
def test_transposed_convolution(seed):
    r = random.Random(seed)
    groups = r.choice([1, 2])
    filter = noise(groups * 3, r.choice([1, 10]), r.randint(1, 4), r.randint(1, 4))
    options = window_options(r) | {
        "dilations": [r.randint(1, 3), r.randint(1, 2)],
        "groups": groups,
    }
    options["output_padding"] = [r.randrange(stride) for stride in options["strides"]]

    def network(b, x):
        return with_epilogue(b, b.conv2d_transpose(x, filter, **options))

    check_on_images(network, groups * 3, 7)


@pytest.mark.parametrize(("outputs", "strides"), [(1, [2, 2]), (21, [2, 3])])
def test_transposed_convolution_whose_windows_tile_the_output(outputs, strides):
    filter = noise(13, outputs, *strides)
    check_on_images(
        lambda b, x: with_epilogue(b, b.conv2d_transpose(x, filter, strides, **NHWC)), 13, 1
    )


@pytest.mark.parametrize("seed", range(8))
def test_pooling(seed):
    r = random.Random(seed)
    options = window_options(r) | {"pooling_type": r.choice(["max", "avg"])}
    options |= {name: r.random() < 0.4 for name in ("ceil_mode", "exclusive", "adaptive")}
    window = r.choice([[1, 1], [2, 3], [12, 12]])
    check_on_images(lambda b, x: b.pool2d(x, window, **options), r.choice([3, 40, 70]), 12)


def test_image_ops_with_unknown_channels():
    def network(b, x):
        return b.relu(b.nearest_interp(b.pool2d(x, 2, **NHWC), scale=[1.5, 2], **NHWC))

    check(network, {"x": [None] * 4}, [[(2, 5, 4, channels)] for channels in (1, 8, 75)])


@pytest.mark.parametrize("transpose_x", [False, True])
@pytest.mark.parametrize("transpose_y", [False, True])
def test_matmul_of_unknown_sizes(transpose_x, transpose_y):
    def shapes(x_batch, y_batch, rows, depth, columns):
        x, y = (rows, depth)[:: 1 - 2 * transpose_x], (depth, columns)[:: 1 - 2 * transpose_y]
        return (*x_batch, *x), (*y_batch, *y)

    sizes = [((1, 1), (1,), 1, 1, 1), ((2, 1), (3,), 7, 5, 33), ((2, 2), (1,), 130, 40, 64)]
    sizes += [((1, 2), (2,), 3, 0, 5), ((1, 1), (1,), 2, 4500, 3)]
    check(
        lambda b, x, y: b.relu(b.matmul(x, y, transpose_x, transpose_y)),
        {"x": [None] * 4, "y": [None] * 3},
        [shapes(*size) for size in sizes],
    )


def test_matmul_with_vectors_and_weights():
    def products(b, x):
        batched = x @ noise(2, 1, 9, 17)
        return (
            x @ noise(9),
            batched,
            noise(3, 9) @ b.transpose(x, [1, 0]),
            b.flatten(x, 0, 0) @ noise(9, 200),
        )

    check(products, {"x": [None, 9]}, [[(1, 9)], [(211, 9)]])


@pytest.mark.parametrize("transpose_x", [False, True])
def test_a_row_gives_the_same_bits_alone_as_in_a_batch(transpose_x):
    x, weights, order = noise(9, 70), noise(70, 45), slice(None, None, 1 - 2 * transpose_x)
    run = pl.compile(
        program_of(lambda b, x: b.matmul(x, weights, transpose_x), x=[None, 70][order])
    )
    alone, batch = (run({"x": y.T if transpose_x else y})["y0"] for y in (x[:1], x))
    assert_close(batch, x @ weights)
    assert alone.tobytes() == batch[0].tobytes()


def test_elementwise_broadcasting_is_decided_at_run_time():
    r = random.Random(0)
    sizes = [[(1, 1, 9000)] * 2, [(3, 0, 2)] * 2, [(700, 3, 5), (1, 3, 1)]]
    sizes += [[tuple(r.choice([1, n]) for n in (3, 4, 19)) for _ in "xy"] for _ in range(30)]
    check(lambda b, x, y: b.sigmoid(x * y - 2) + y, {"x": [None] * 3, "y": [None] * 3}, sizes)


@pytest.mark.parametrize(("rows", "residual_rows"), [(5, 1), (1, 5)])
def test_an_epilogue_whose_operand_turns_out_to_broadcast(rows, residual_rows):
    program = program_of(lambda b, x, y: b.relu(x @ noise(3, 9) + y), x=[None, 3], y=[None, 9])
    run = assert_matches_reference(program, {"x": noise(rows, 3), "y": noise(residual_rows, 9)})
    assert (run.stats.launches, run.stats.fallback_ops) == (2, [])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax_and_concat(axis):
    sizes = [[(1, 1, 1)], [(3, 20, 9)], [(40, 3, 130)], [(2, 0, 3)]]
    check(lambda b, x: b.concat([b.softmax(x * 9, axis), x], axis), {"x": [None] * 3}, sizes)


@pytest.mark.parametrize("perm", [(0, 2, 3, 1), (0, 3, 1, 2), (2, 1, 0, 3), (3, 2, 1, 0)])
def test_transpose(perm):
    sizes = [[(2, 3, 19, 300)], [(1, 40, 1, 17)], [(5, 1, 1, 1)], [(3, 2, 40, 1)]]
    check(lambda b, x: b.transpose(x, perm), {"x": [None] * 4}, sizes)
