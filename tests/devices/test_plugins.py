import sys
from pathlib import Path

import pytest

import pirlite as pl
from pirlite.devices.c_library import LibraryDevice
from pirlite.devices.fake_cpu import FakeCpu
from pirlite.devices.loading import installed
from tests.devices.support import compile_sample
from tests.support import DIGITS, assert_matches_reference, noise, outline, program_of, seeds


class Twins(FakeCpu):
    name, is_only_one = "twins", False

    def count(self):
        return 2


def relu():
    return program_of(lambda b, x: b.relu(x), x=[2])


def test_places_and_the_current_device():
    device = pl.register_device(Twins())
    assert {"cpu", "fake_cpu", "twins:0", "twins:1"} <= pl.list_places().keys()
    for current, place, wanted in (
        (0, "twins:1", "twins:1"),
        (1, "twins", "twins:1"),
        (1, "cpu:0", "cpu"),
    ):
        device.set_current(current)
        run = assert_matches_reference(relu(), {"x": noise(2)}, place=place)
        assert (run.stats.ops_by_place, device.current()) == ({wanted: 1}, current)
    with pytest.raises(pl.PirliteError, match="'twins:2'; known: cpu, twins:0, twins:1"):
        pl.lower(relu(), "twins:2")
    for place in ("cpu:1", "twins:", "twins:-1", "", None):
        with pytest.raises(pl.PirliteError, match="unknown place.*known: cpu, cuda, fake_cpu"):
            pl.lower(relu(), place)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"name": "cuda"}, "a name that pirlite does not use"),
        ({"name": "my:device"}, "letters, digits and _"),
        ({"language": "metal"}, "as its language"),
        ({"max_block_size": 0}, "a max_block_size of 1 or more"),
        ({"dtypes": ["f33"]}, "unknown dtype"),
    ],
)
def test_a_wrong_declaration(members, message):
    with pytest.raises(pl.PirliteError, match=message):
        pl.register_device(type("Wrong", (Twins,), members)())


def test_a_device_has_passes_of_its_own():
    device = Twins()
    device.passes = [pl.rewrite("relu(x)")(lambda b, x: b.maximum(x, 0)), "default"]
    pl.register_device(device)
    for passes, wanted in (None, "maximum"), ("cse,default", "maximum"), ("cse", "relu"):
        assert wanted in outline(pl.compile(relu(), place="twins", passes=passes).kernels)


def test_entry_points_load_on_demand_and_a_broken_one_harms_no_other(
    tmp_path, monkeypatch, sample_library, command
):
    module = f"from tests.devices.test_plugins import Twins\nPATH = {str(sample_library)!r}"
    (tmp_path / "their_devices.py").write_text(module)
    (info := Path(tmp_path, "theirs-1.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    entries = "broken = nowhere:x\ntwins = their_devices:Twins\nsample = their_devices:PATH"
    (info / "entry_points.txt").write_text(f"[pirlite.devices]\n{entries}\n")
    monkeypatch.syspath_prepend(tmp_path)
    installed.cache_clear()
    try:
        pl.compile(relu(), place="fake_cpu")
        assert "their_devices" not in sys.modules
        for place in ("twins", "sample"):
            assert_matches_reference(relu(), {"x": noise(2)}, place=place)
        status, text, _ = command("devices")
        assert (status, text.count("twins:")) == (0, 2)
        assert "device broken is not available: ModuleNotFoundError" in text
    finally:
        installed.cache_clear()
        sys.modules.pop("their_devices", None)


def test_the_sample_in_c_conforms_and_runs_a_model(sample_library, command):
    status, text, _ = command(f"devices --plugin {sample_library} --check sample")
    assert (status, "help" in text) == (0, False), text
    run = assert_matches_reference(pl.load(DIGITS), {"image": noise(3, 1, 8, 8)}, place="sample")
    assert (list(run.stats.ops_by_place), run.stats.copies) == (["sample:0"], 2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= PIRLITE_VERSION", "= 2", "expected version 1 of the table, found 2"),
        ("= sizeof table", "= 16", "expected a table of .* bytes, found 16"),
        (".launch = launch,", "", "its table lacks launch"),
        (".free = release,", ".synchronize = release,", "lacks free, create_stream"),
        ("return &table;", "return 0;", "a table from pirlite_device, found NULL"),
        ("*pirlite_device(void)", "*other(void)", "to export pirlite_device"),
        ('.name = "sample",', "", "a device's name"),
    ],
)
def test_a_library_is_checked_as_it_is_loaded(tmp_path, old, new, message):
    with pytest.raises(pl.PirliteError, match=message):
        pl.register_device(compile_sample(tmp_path, old, new))


def test_a_longer_table_loads_and_a_missing_file_does_not(tmp_path):
    assert pl.register_device(compile_sample(tmp_path, "sizeof table", "sizeof table + 8")).name
    with pytest.raises(pl.PirliteError, match="cannot load .*none.so"):
        pl.register_device(tmp_path / "none.so")


def test_a_failed_status_names_the_device_and_the_kernel(tmp_path):
    call = "((void (*)(const void **, long long))kernel)(addresses, grid[0]);"
    pl.register_device(compile_sample(tmp_path, call, 'return fail("too hot");'))
    message = (
        "sample:0 failed to launch kernel pirlite_rows for relu: launch gave status 1: too hot"
    )
    with pytest.raises(pl.PirliteError, match=message):
        pl.compile(relu(), place="sample")({"x": noise(2)})


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("allocate", "allocate 256 bytes"),
        ("copy_to_device", "copy to the device"),
        ("compile", "compile kernel pirlite_rows"),
        ("synchronize", r"finish its work \(the last kernels were pirlite_rows for relu\)"),
    ],
)
def test_any_failure_is_named_and_the_next_call_works(sample_library, monkeypatch, method, message):
    device = pl.register_device(sample_library)
    with monkeypatch.context() as patch:
        patch.setattr(device, method, lambda *_: 1 / 0)
        with pytest.raises(pl.PirliteError, match=f"sample:0 failed to {message}: ZeroDivision"):
            pl.compile(relu(), place="sample")({"x": noise(2)})
    assert_matches_reference(relu(), {"x": noise(2)}, place="sample")


def test_a_dtype_that_it_lacks_goes_to_the_cpu(sample_library):
    (device := LibraryDevice(sample_library)).dtypes = ["float32"]
    pl.register_device(device)
    program = program_of(lambda b, x: (b.relu(x), b.sum(x, [-1])), x=[2, 2])
    run = assert_matches_reference(program, {"x": noise(2, 2)}, place="sample")
    assert run.stats.ops_by_place == {"sample:0": 1, "cpu": 1}


def test_the_suite_finds_faults(sample_library):
    class Sloppy(LibraryDevice):
        def copy_on_device(self, target, source, size, stream):
            super().copy_on_device(target, source, size + 1, stream)

        def compile(self, source):
            return super().compile(source.replace("((a) * (b) + (c))", "((a) * (b))"))

    pl.register_device(Sloppy(sample_library))
    failures = pl.check_device("sample").failures
    assert {"copies", "matmul", "convolutions"} < failures.keys()
    assert "pooling" not in failures
    assert pl.check_device("fake_cpu").ok


def test_launches_are_recorded_once_and_replayed(sample_library):
    class Recording(LibraryDevice):
        recorded = replayed = 0

        def record(self, launches):
            self.recorded += 1

            def replay(stream):
                self.replayed += 1
                for launch in launches:
                    self.launch(*launch, stream)

            return replay

    device, program = pl.register_device(Recording(sample_library)), pl.load(DIGITS)
    run = pl.compile(program, place="sample")
    for _ in range(5):
        assert_matches_reference(program, {"image": noise(1, 1, 8, 8)}, run=run)
    assert (device.recorded, device.replayed) == (1, 4)


@pytest.mark.parametrize("seed", seeds(30, first=200))
def test_random_programs_in_c(sample_library, seed):
    pl.register_device(sample_library)
    verdict = pl.blame(*pl.random_program(seed), place="sample")
    assert verdict.ok, verdict


def test_a_kernel_with_more_sizes_than_arguments(sample_library):
    pl.register_device(sample_library)
    shapes = {f"x{n}": [1 + (n >> bit) % 2 for bit in range(5)] for n in range(31, 11, -1)}
    program = program_of(lambda b, *xs: sum(xs), **shapes)
    feeds = {name: noise(*shape) for name, shape in shapes.items()}
    assert assert_matches_reference(program, feeds, place="sample").stats.launches == 1


def test_what_belongs_to_a_replaced_device_refuses_to_run():
    pl.register_device(Twins())
    old_run, old_tensor = pl.compile(relu(), place="twins"), pl.to_place([1.0, 2.0], "twins")
    pl.register_device(Twins())
    for run, x in (old_run, [1, 2]), (pl.compile(relu(), place="twins"), old_tensor):
        with pytest.raises(pl.PirliteError, match="another device has been registered"):
            run({"x": x})


def test_a_kernel_of_its_own_is_not_hidden_by_fusion():
    class OnlyRelu(Twins):
        def kernel_for(self, name, op):
            return super().kernel_for(name, op) if name == "pd_op.relu" else None

    pl.register_device(OnlyRelu())
    program = program_of(lambda b, x: b.relu(x + 1), x=[2])
    run = assert_matches_reference(program, {"x": noise(2)}, place="twins")
    assert run.stats.ops_by_place == {"twins:0": 1, "cpu": 1}
