"""This module counts the processors that this process may really use."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

from pirlite.runtime.interruptions import ignoring


def usable_processors(root: Path = Path("/")) -> int:
    """Returns the number of processors that the affinity mask and the cgroup quota allow.

    A container often sees all of the host's processors, and is throttled if it exceeds its quota.
    """
    has_affinity = hasattr(os, "sched_getaffinity")
    visible = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return max(1, math.floor(min(visible, _least_quota(root))))


@functools.cache
def _least_quota(root: Path) -> float:
    """Returns the tightest quota. Cached, as reading it takes longer than a small compilation."""
    return min(_quotas(root), default=math.inf)


def _quotas(root: Path) -> Iterator[float]:
    """Yields the CPU quotas of this process's cgroups and their parents, in cgroup v1 or v2."""
    groups = ["/"]
    with ignoring(OSError, ValueError):
        lines = (
            line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()
        )
        groups += [path for _, kinds, path in lines if not kinds or "cpu" in kinds.split(",")]
    layouts = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}
    for group in (Path(group.lstrip("/")) for group in groups):
        for level in (group, *group.parents):
            for mount, names in layouts.items():
                with ignoring(OSError, ValueError):  # "max" is no number
                    texts = (
                        (root / "sys/fs/cgroup" / mount / level / x).read_text() for x in names
                    )
                    quota, period = map(int, " ".join(texts).split())
                    if quota > 0 and period > 0:
                        yield quota / period
