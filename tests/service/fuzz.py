"""Damaged files go through to execution, with guard pages and a memory cap.

    python -m tests.service.fuzz KIND FIRST_SEED END_SEED

Anything but an answer or a `PirliteError` is a fault. The kind `intact` damages nothing.
"""

import contextlib
import copy
import faulthandler
import functools
import io
import json
import os
import random
import re
import resource
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

import pirlite as pl
from pirlite.formats.paddle_legacy.reader import CONVERTERS
from pirlite.formats.paddle_legacy.schema import program_message
from tests.formats.legacy.recorded import calls_of, cases_in, unpacked
from tests.service import guard_pages
from tests.support import DIGITS

NUMBERS = [-(2**63), -(2**31), -9, -2, -1, 0, 1, 2, 3, 5, 33, 1000, 2**20, 2**31, 2**62, 2**64]
ODDITIES = [None, True, "", '../\0\ud800%s{}"', 0.5, 1e308, float("nan"), [], {}, [[]], [1] * 40]
_SECONDS = 10
_NAMES = "name", "variables", "type"


class Endless(BaseException):
    pass


def damaged_json(r, data):
    def places(node):
        keys = (
            node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
        )
        for key in keys:
            if key not in ("OA", "DA"):  # flags, which would take most of the damage
                yield node, key
                yield from places(node[key])

    found = list(places(document := json.loads(data)))
    numbers = [(node, key) for node, key in found if type(node[key]) in (int, float)]
    node, key = r.choice(r.choice([numbers, numbers, found]))
    alike = [other[at] for other, at in found if at == key]
    if r.random() < 0.1:
        del node[key]
    else:
        own = NUMBERS if type(node[key]) in (int, float) else alike
        node[key] = copy.deepcopy(r.choice(r.choice([own, own, own, alike, ODDITIES])))
    return json.dumps(document).encode()


def damaged_text(r, data):
    words = re.findall(r'"[^"]*"|%\d+|-?\d+|[a-wyz_.][\w.]*|.|\n', data.decode())
    at = r.choice(
        [i for i, word in enumerate(words) if len(word) > 1 or word.isdigit() or r.random() < 0.05]
    )
    alike = [word for word in words if word[0] == words[at][0]]
    own = [*NUMBERS, "?"] if words[at].lstrip("-").isdigit() else alike
    words[at] = str(r.choice(r.choice([own, own, own, alike, [*words, ""]])))
    return "".join(words).encode()


def damaged_bytes(r, data):
    at = r.randrange(r.choice([min(64, len(data)), len(data)]))
    patch = r.choice([r.randbytes(r.randint(1, 4)), b"\xff" * 9, b"\0" * 4, b"9"])
    return data[:at] + r.choice([patch + data[at + len(patch) :], patch + data[at:], b""])


def damaged_proto(r, data, parse=onnx.ModelProto.FromString):
    """Changes one field, or one entry of a list, to a number or to what a like field holds."""

    def places(message):
        for field, value in message.ListFields():
            items = value if field.is_repeated else [value]
            for at, item in enumerate(items):
                yield message, field, at, item
                yield from places(item) if field.message_type else ()

    found = list(places(model := parse(data)))
    message, field, at, old = r.choice(found)
    new = r.choice([item for _, other, _, item in found if other is field])
    if isinstance(old, int | float) and r.random() < 0.7:
        new = r.choice(NUMBERS)
    elif field.name == "op_type" and r.random() < 0.7:
        new = r.choice(sorted(onnx.defs.get_all_schemas(), key=lambda x: x.name)).name
    elif field.full_name == "Op.type" and r.random() < 0.7:
        new = r.choice(sorted(CONVERTERS)).encode()
    elif isinstance(old, bytes) and old and (field.name not in _NAMES or r.random() < 0.2):
        new = damaged_bytes(r, old)
    with contextlib.suppress(OverflowError, ValueError):  # a number that the field cannot hold
        holder = getattr(message, field.name)
        if field.message_type or r.random() < 0.1:
            holder.pop(at) if field.is_repeated else message.ClearField(field.name)
        else:
            holder.__setitem__(at, new) if field.is_repeated else setattr(message, field.name, new)
    return model.SerializeToString()


def damaged_legacy(r, data):
    return damaged_proto(r, data, program_message().FromString)


KINDS = {
    # The format, the file that is damaged, and how.
    "json": (".json", ".json", damaged_json),
    "text": (".mlir", ".mlir", damaged_text),
    "pdiparams": (".json", ".pdiparams", damaged_bytes),
    "safetensors": (".mlir", ".safetensors", damaged_bytes),
    "onnx": (".onnx", ".onnx", damaged_proto),
    "onnx-bytes": (".onnx", ".onnx", damaged_bytes),
    "pdmodel": (".pdmodel", ".pdmodel", damaged_legacy),
    "pdmodel-bytes": (".pdmodel", ".pdmodel", damaged_bytes),
    "intact": (".mlir", ".mlir", lambda r, data: data),
}


@functools.lru_cache(1)
def original(number):
    if number % 4 == 0:
        return pl.load(DIGITS), {"image": np.ones((2, 1, 8, 8), "float32")}
    return pl.random_program(number)


def saved(kind, seed, path):
    """Writes an undamaged model, and gives its feeds. pirlite writes no legacy files itself."""
    if path.suffix == ".pdmodel":
        cases = cases_in("2.6.2.tar.xz")
        with_control_flow = [name for name in cases if not name[0].isdigit()]
        files = cases[random.Random(-seed).choice(list(cases) if seed % 2 else with_control_flow)]
        unpacked(files, path.parent)
        return calls_of(files)[0][0]
    program, feeds = original(4 * seed + 1 if kind == "intact" else seed // 10)
    pl.save(program, path)
    return feeds


def outcome(kind, seed, folder):
    (suffix, victim, damage), r = KINDS[kind], random.Random(seed)
    file = Path(folder, "model").with_suffix(victim)
    try:
        feeds = saved(kind, seed, file.with_suffix(suffix))
        data = file.read_bytes()
    except (pl.PirliteError, FileNotFoundError):
        return "had no such file"
    file.write_bytes(damage(r, data))
    guard_pages.is_at_the_end = seed % 3 > 0
    try:
        program = pl.load(file.with_suffix(suffix))
        for name, type in program.inputs.items():
            if name not in feeds or not type.describes(feeds[name]):
                shape = [3 if size is None else size for size in type.shape]
                feeds = feeds | {name: np.broadcast_to(np.ones((), type.dtype), shape)}
        run = pl.compile(program, r.choice([0, 2, 2, 2]) if kind != "intact" else 2, threads=2)
        run({name: feeds[name] for name in program.inputs})
    except pl.PirliteError:
        if kind == "intact":
            raise
        return "refused"
    except Endless:
        if "pd_op.while" not in str(program):
            raise
        return "looped"
    return "ran"


def main(kind, first, end):
    def give_up(*_):
        raise Endless

    faulthandler.enable()
    signal.signal(signal.SIGALRM, give_up)
    resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
    os.environ["PIRLITE_MAX_TENSOR_BYTES"] = str(2**24)
    guard_pages.install()
    counts = Counter()
    for seed in range(int(first), int(end)):
        print(seed, end="\r", file=sys.stderr)  # for when the process dies
        signal.alarm(_SECONDS)
        try:
            with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
                counts[outcome(kind, seed, folder)] += 1
        except (Exception, Endless):
            counts["faults"] += 1
            print(f"{kind} {seed}: {traceback.format_exc(-3)}", flush=True)
    signal.alarm(0)
    print(json.dumps(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
