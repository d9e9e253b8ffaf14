"""Paddle, in a child process, since a bad file or attribute can crash it."""

import faulthandler
import importlib.util
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from tests.support import unavailable

_MOST_SECONDS = 10
_SAME_ON_EVERY_PROCESSOR = {"ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
"""With AVX-512, oneDNN offers bfloat16 kernels, and its `softplus` and `layer_norm` are wrong."""


class Refused(Exception):
    """Paddle raised an error, or crashed."""


class Paddle:
    """Its methods are the functions of `paddle_side`."""

    def __init__(self):
        if importlib.util.find_spec("paddle") is None:
            unavailable("Paddle is not installed")
        self._pool = None

    def __getattr__(self, name):
        return lambda *arguments: self._call(name, arguments)

    def _call(self, name, arguments):
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(_in_child, name, arguments).result()
        except BrokenProcessPool:
            self.close()
            raise Refused("Paddle crashed") from None

    def close(self):
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def _in_child(name, arguments):
    os.environ.update(_SAME_ON_EVERY_PROCESSOR)
    from tests.oracle import paddle_side

    faulthandler.dump_traceback_later(_MOST_SECONDS, exit=True)  # some cases never end
    try:
        return getattr(paddle_side, name)(*arguments)
    except Exception as error:
        raise Refused(f"{type(error).__name__}: {str(error)[-600:]}") from None
    finally:
        faulthandler.cancel_dump_traceback_later()
