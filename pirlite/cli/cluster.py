"""This module runs a folder of inputs on a Dask cluster. The model goes to each worker once."""

import functools
import itertools
import pickle
import threading
import uuid
from collections.abc import Iterable
from typing import Any

from pirlite.cli.folder import Answers, FileJob, Job
from pirlite.runtime.errors import PirliteError, cause_of, missing_extra
from pirlite.runtime.interruptions import ignoring, reraise_interruption

try:
    import distributed
except ImportError:
    raise missing_extra("--scheduler", "dask", "'dask[distributed]'") from None

_TASKS_FOR_A_THREAD = 3
"""Enough tasks to keep a thread busy. Every task in flight holds its input in memory."""
_REBUILDING = threading.Lock()


class _Model(distributed.WorkerPlugin):  # type: ignore[misc]
    """Carries the pickled job to the workers. The scheduler gives a plug-in to late joiners too."""

    def __init__(self, job: Job) -> None:
        self.name, self.pickled = f"pirlite-{uuid.uuid4()}", pickle.dumps(job)

    @functools.cached_property
    def job(self) -> Job:
        """The job. The first task unpickles it, so that the worker's own thread stays free."""
        job: Job = pickle.loads(self.pickled)
        return job


def _answer(name: str, content: bytes, stamp: bytes) -> bytes | PirliteError:
    with _REBUILDING:
        job: Job = distributed.get_worker().plugins[name].job
    return job.answer(content, stamp)


def on_a_cluster(address: str, job: Job, tasks: Iterable[FileJob]) -> Answers:
    """Runs the tasks on the Dask scheduler at `address`, and yields each answer as it arrives."""
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        reraise_interruption(error)
        raise PirliteError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        client.register_plugin(model := _Model(job))
        try:
            yield from _answers(client, model.name, iter(tasks))
        finally:
            with ignoring(Exception):  # the scheduler may be what has failed
                client.unregister_worker_plugin(model.name)


def _answers(client: Any, model: str, tasks: Iterable[FileJob]) -> Answers:
    running: dict[Any, FileJob] = {}
    finished = distributed.as_completed(loop=client.loop)
    while True:
        try:
            room = _TASKS_FOR_A_THREAD * max(1, sum(client.nthreads().values())) - len(running)
            for task in itertools.islice(tasks, max(room, 0)):
                future = client.submit(_answer, model, task.content, task.stamp, pure=False)
                running[future] = task
                finished.add(future)
            if not running:
                return
            answer = (future := next(finished)).result()
        except distributed.KilledWorker:
            answer = PirliteError("every worker that took it died")
        except Exception as error:
            reraise_interruption(error)
            again = "Run the command again to go on"
            raise PirliteError(f"the cluster failed: {cause_of(error)}. {again}") from None
        yield running.pop(future), answer
