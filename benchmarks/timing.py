"""Measures time and memory for the benchmarks."""

import statistics
import time
from pathlib import Path


def one_round(call, *, seconds, pause):
    """The median seconds of `call`, over at least three calls and `seconds` in all."""
    times = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    time.sleep(pause)  # so that spinning workers are asleep before the next one's turn
    return statistics.median(times)


def best_of(calls, rounds):
    """The calls take turns. For each, the seconds of its best round."""
    table = [[one_round(call, seconds=0.4, pause=0.25) for call in calls] for _ in range(rounds)]
    return list(map(min, zip(*table, strict=True)))


def megabytes(*, at_its_peak=False):
    """Of resident memory. Unlike `getrusage`, it leaves out the parent's. It is 0 off Linux."""
    status, field = Path("/proc/self/status"), "VmHWM" if at_its_peak else "VmRSS"
    lines = status.read_text().splitlines() if status.exists() else []
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024
