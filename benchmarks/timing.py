"""Times one contender's turn in a benchmark."""

import statistics
import time


def one_round(call, *, seconds, pause):
    """The median seconds of `call`, over at least three calls and `seconds` in all."""
    times = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    time.sleep(pause)  # so that spinning workers are asleep before the next one's turn
    return statistics.median(times)
