import os
import subprocess
import sys

import pytest

import pirlite as pl
from pirlite.cli.main import main
from pirlite.codegen.llvm import compiler as pool
from pirlite.runtime import fingerprint, target
from pirlite.runtime.disk_cache import DiskCache
from tests.support import program_of


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PIRLITE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(pool, "_pool", type(pool._pool)())
    return tmp_path / "cache"


def compiled_afresh():
    """As a new process would."""
    pool._pool.clear()
    run = pl.compile(program_of(lambda b, x: b.relu(x) + 1, x=[2]))
    assert run({"x": [-1, 1]})["y0"].tolist() == [1, 2]
    return run.stats.kernels_compiled


def test_code_is_compiled_once():
    assert [compiled_afresh(), compiled_afresh()] == [1, 0]


def test_another_processor_or_version_has_entries_of_its_own(monkeypatch):
    compiled_afresh()
    baseline = target.Target(target.host().triple, "generic", "")
    monkeypatch.setattr(fingerprint, "package_fingerprint", lambda: "a later release")
    assert compiled_afresh() == 1
    monkeypatch.setattr(target, "host", lambda: baseline)
    assert compiled_afresh() == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: path.write_bytes(path.read_bytes()[:99] + b"\xcc" + path.read_bytes()[100:]),
        lambda path: path.chmod(0o666),
    ],
)
def test_a_damaged_entry_is_rebuilt(folder, damage):
    compiled_afresh()
    list(map(damage, folder.iterdir()))
    assert [compiled_afresh(), compiled_afresh()] == [1, 0]


def test_an_entry_does_not_serve_another_key(folder):
    cache = DiskCache()
    cache.put(b"first", b"code")
    cache._path(b"first").rename(cache._path(b"second"))
    assert cache.get(b"second") is None


def test_a_folder_that_cannot_be_written_only_costs_time(folder):
    folder.write_text("a file is in the way")
    assert [compiled_afresh(), compiled_afresh()] == [1, 1]


def test_the_size_is_bounded_and_what_is_used_stays(monkeypatch):
    monkeypatch.setenv("PIRLITE_CACHE_MB", "0.1")
    cache = DiskCache()
    for number in range(100):
        cache.put(key := bytes([number]), bytes(3000))
        os.utime(cache._path(key), (number, number))
        assert cache.get(b"\0")
        assert sum(entry.size for entry in cache.entries()) <= 100_000
    assert (bool(cache.get(bytes([99]))), cache.get(bytes([1]))) == (True, None)


def test_processes_share_a_folder_that_keeps_overflowing(monkeypatch):
    monkeypatch.setenv("PIRLITE_CACHE_MB", "0.2")
    script = """
from pirlite.runtime.disk_cache import DiskCache
cache = DiskCache()
for number in range(1500):
    key = bytes([number % 30])
    assert cache.get(key) in (None, key * 9000)
    cache.put(key, key * 9000)
"""
    children = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [child.wait() for child in children] == [0] * 3


def test_the_command_shows_and_clears_only_its_own_files(folder, capsys):
    DiskCache().put(b"key", bytes(1968))
    (folder / "notes.txt").write_text("mine")
    assert main(["cache"]) == main(["cache", "clear"]) == 0
    shown, cleared = capsys.readouterr().out.split("removed 1 entries")
    assert shown == f"folder  {folder}\nentries 1, 2.0 kB of at most 4.0 GB\n"
    assert "entries 0, 0 bytes" in cleared
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_a_limit_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("PIRLITE_CACHE_MB", "lots")
    with pytest.raises(pl.PirliteError, match="megabytes as PIRLITE_CACHE_MB, found 'lots'"):
        compiled_afresh()


def test_code_that_cannot_be_identified_is_not_cached(folder, monkeypatch):
    monkeypatch.setattr(fingerprint, "package_fingerprint", lambda: None)
    assert [compiled_afresh(), compiled_afresh(), folder.exists()] == [1, 1, False]
