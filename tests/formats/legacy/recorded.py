"""The programs that `record.py` has packed."""

import functools
import io
import tarfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import pirlite as pl
from tests.support import assert_close


@functools.cache
def cases_in(archive):
    """For each case, the bytes of its files by name."""
    cases = defaultdict(dict)
    with tarfile.open(Path(__file__).parent / archive) as packed:
        for entry in packed:
            case, name = entry.name.split("/", 1)
            cases[case][name] = packed.extractfile(entry).read()
    return dict(cases)


def unpacked(files, folder):
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def calls_of(files):
    """For each call its feeds, and its answers in order."""
    calls = defaultdict(lambda: ({}, []))
    for key, array in np.load(io.BytesIO(files["answers.npz"])).items():
        call, kind, name = key.split()
        calls[call][0].update({name: array}) if kind == "in" else calls[call][1].append(array)
    return list(calls.values())


def check(program, files, **options):
    run = pl.compile(program, **options)
    for feeds, answers in calls_of(files):
        for actual, wanted in zip(run(feeds).values(), answers, strict=True):
            assert_close(actual, wanted, 1e-5)
