import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pirlite as pl
from tests.support import DIGITS, noise


@pytest.fixture(scope="module")
def digits():
    return pl.load(DIGITS)


def test_any_thread_count_gives_the_same_bits(digits):
    feeds = {"image": noise(67, 1, 8, 8)}
    expected = pl.compile(digits, threads=1)(feeds)
    for threads in (2, 3, 8):
        run = pl.compile(digits, threads=threads)
        for _ in range(10):
            np.testing.assert_equal(run(feeds), expected)


def test_calls_run_side_by_side(digits):
    run = pl.compile(digits, threads=2)
    batches = [{"image": noise(size, 1, 8, 8)} for size in range(1, 41)] * 4
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(run, batches))
    assert run.stats.launches == 0  # this thread has made no call
    np.testing.assert_equal(results, list(map(run, batches)))


def test_workers_end_with_their_program(digits):
    before = set(threading.enumerate())
    run = pl.compile(digits, threads=5)
    run({"image": noise(50, 1, 8, 8)})
    workers = set(threading.enumerate()) - before
    assert len(workers) == 4
    del run
    gc.collect()
    for worker in workers:
        worker.join(30)
    assert not any(worker.is_alive() for worker in workers)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_can_run_and_both_exit_cleanly():
    script = f"""
import os, numpy as np, pirlite as pl
run = pl.compile(pl.load({str(DIGITS)!r}), threads=2)
feeds = {{"image": np.ones((50, 1, 8, 8), "f")}}
expected, child = run(feeds), os.fork()
np.testing.assert_equal(run(feeds), expected)
assert child == 0 or os.waitpid(child, 0)[1] == 0
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0


def test_a_large_filter_fits_a_small_stack():
    script = """
import threading, numpy as np, pirlite as pl
b = pl.Builder()
b.fetch(b.conv2d(b.data("x", [1, 2, 40, 40]), np.ones((8, 2, 31, 31), "f")), "y")
run, feeds, results = pl.compile(b.program, threads=1), {"x": np.ones((1, 2, 40, 40), "f")}, []
run(feeds)
threading.stack_size(256 * 1024)
thread = threading.Thread(target=lambda: results.append(run(feeds)["y"]))
thread.start(), thread.join()
assert (results[0] == 2 * 31 * 31).all()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0
