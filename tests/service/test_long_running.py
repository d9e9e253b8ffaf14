import gc
import os
import pickle
import sys
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pirlite as pl
from pirlite.codegen.llvm import compiler as pool
from pirlite.runtime.cpu_count import usable_processors
from tests.support import DIGITS, noise, program_of, python


def digits(**options):
    return pl.compile(pl.load(DIGITS), **options)


def test_eight_threads_get_the_same_bits():
    def network(b, x):
        y = b.relu(b.conv2d(b.conv2d(x, noise(32, 3, 1, 1)), noise(32, 32, 3, 3), paddings=1))
        return b.argmax(y, 1), b.softmax(y)

    run = pl.compile(program_of(network, x=[None, 3, None, None]), threads=2)
    feeds = [{"x": noise(1, 3, 6 + 3 * n, 20)} for n in range(8)]
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(run, feeds * 20))
    np.testing.assert_equal(results, list(map(run, feeds)) * 20)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_forked_child_runs_and_compiles():
    script = f"""
import os, numpy as np, pirlite as pl
program, feeds = pl.load({str(DIGITS)!r}), {{"image": np.ones((500, 1, 8, 8), "float32")}}
run = pl.compile(program, threads=2)
expected = run(feeds)
if not os.fork():
    np.testing.assert_equal([run(feeds), pl.compile(program, threads=3)(feeds)], [expected] * 2)
    print("right", flush=True)
    os._exit(0)
os.wait()
"""
    assert python("-c", script, timeout=60) == "right\n"


def workers():
    return {thread for thread in threading.enumerate() if thread.name.startswith("pirlite-")}


def eventually(holds):
    return any(holds() or time.sleep(0.05) for _ in range(400))


def test_idle_workers_sleep_and_go_with_their_program():
    gc.collect()
    before = workers()
    run = pl.compile(program_of(lambda b, x: b.tanh(b.exp(x) * 0.314), x=[None]), threads=5)
    run({"x": noise(10**6)})
    started, runner = workers() - before, run._compiled.caller.runner
    assert len(started) == 4

    def is_asleep(thread):
        first = time.clock_gettime(clock := time.pthread_getcpuclockid(thread.ident))
        time.sleep(0.05)
        return time.clock_gettime(clock) == first

    if sys.platform == "linux":
        assert eventually(lambda: all(map(is_asleep, started)))
    arena, code = weakref.ref(runner.idle[0].arena), weakref.ref(runner._library)
    del run, runner
    gc.collect()
    assert (arena(), code()) == (None, None)
    assert eventually(lambda: not started & workers())


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 2),
        ({"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_the_default_thread_count(files, quota, tmp_path, monkeypatch):
    files = {f"sys/fs/cgroup/{name}": x for name, x in files.items()} | {
        "proc/self/cgroup": "0::/a/b"
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert usable_processors(tmp_path) == quota


def test_calls_and_failures_leave_nothing_behind():
    run, image = digits(), noise(2, 1, 8, 8)
    expected = run({"image": image})
    tracemalloc.start()
    for number in range(10_000):
        if number % 100 == 0:
            with pytest.raises(pl.PirliteError):
                run({"image": image[0]})
        outputs = run({"image": image})
    gc.collect()
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 50_000
    np.testing.assert_equal(outputs, expected)


def test_a_long_chain_meets_no_recursion_limit():
    b = pl.Builder()
    x = b.data("x", [None])
    for _ in range(1500):
        x = b.relu(x + 1)
    b.fetch(x, "y")
    run = pickle.loads(pickle.dumps(pl.compile(pl.parse(str(b.program)))))
    del b, x
    gc.collect()
    assert run({"x": [1]})["y"] == 1501


@pytest.mark.parametrize("options", [{}, {"opt": 0}, {"engines": ["onnxruntime"]}], ids=str)
def test_a_pickle_is_built_again_where_it_lands(options, tmp_path):
    run, feeds = digits(**options), {"image": noise(2, 1, 8, 8)}
    (tmp_path / "p").write_bytes(pickle.dumps((run, feeds, run(feeds), run.stats.ops_by_place)))
    script = """
import pickle, pathlib, numpy as np
run, feeds, expected, places = pickle.loads(pathlib.Path("p").read_bytes())
print(np.allclose(*run(feeds).values(), *expected.values(), atol=1e-5), end=" ")
print(run.stats.ops_by_place == places)
"""
    weaker = {"PIRLITE_CPU_FEATURES": "sse2"} if pool.targets.host().is_x86 else {}
    assert python("-c", script, cwd=tmp_path, env=os.environ | weaker) == "True True\n"


def test_a_pickle_keeps_state_engines_and_origins():
    b = pl.Builder()
    b.set_parameter(total := b.parameter("n", [0.0]) + b.data("x", [None]), "n")
    b.fetch(b.reshape(b.exp(b.relu(total)), [1]), "y")
    run = pl.compile(b.program, engines=[pl.OnnxRuntime(threads=1)])
    run({"x": [2]})
    again = pickle.loads(pickle.dumps(run))
    assert [x({"x": [-2]})["y"].tolist() for x in (again, run)] == [[1], [1]]
    with pytest.raises(pl.PirliteError, match=r"test_long_running.py:\d+"):
        again({"x": [1, 2]})


def test_a_stored_pickle_still_opens():
    run = pickle.loads((Path(__file__).parent / "version_1.pickle").read_bytes())
    assert run({"x": [[1, -2]]})["y0"].tolist() == [[0, 3]]
