import sys

import numpy as np
import pytest

import pirlite as pl
from pirlite.devices.loading import installed
from tests.devices.support import compile_sample, run_compiler
from tests.support import assert_matches_reference, noise, program_of, reference_case


def sample_engine(folder, old="", new=""):
    return compile_sample(folder, old, new, name="sample_engine")


def test_the_reference_case_with_its_device_and_its_engine_in_c(tmp_path):
    pl.register_device(compile_sample(tmp_path))
    pl.register_engine(sample_engine(tmp_path))
    kernels = pl.lower(reference_case("copier"), place="sample")
    core = pl.InterpreterCore(kernels, "sample", pl.Scope(), skip_gc_vars={"program_out"})
    core.run({})
    result = np.asarray(core.local_scope.find_var("program_out"))
    assert (result.dtype, result.tolist()) == ("float32", [[100, 100], [100, 100]])


def test_an_engine_in_c_judges_ops_and_reads_its_region(tmp_path):
    source = """
    #include <string.h>
    #include "pirlite.h"
    typedef const PirliteTensors *List;
    static int32_t supports(const char *op, const char *attributes, List in, List out) {
      return !strcmp(op, "pd_op.add") && !strcmp(in->items[1].dtype, "float32");
    }
    static PirliteStatus build(const char *text, List in, List out, List weights, void **built) {
      *built = weights->items[0].data;
      return !strstr(text, "pd_op.add");
    }
    static PirliteStatus execute(void *built, List in, PirliteAllocate allocate, void *stream) {
      void *out;
      if (allocate(0, in->items[0].shape, &out)) return 1;
      for (int i = 0; i < in->items[0].shape[0]; ++i)
        ((float *)out)[i] = ((float *)in->items[0].data)[i] + ((float *)built)[i];
      return 0;
    }
    const PirliteEngine *pirlite_engine(void) {
      static const PirliteEngine table = {sizeof table, PIRLITE_VERSION, "adder",
        .min_region_size = 1, .supports = supports, .build = build, .execute = execute};
      return &table;
    }"""
    run_compiler(
        "cc", "-I", pl.get_include(), "-x", "c", "-", "-o", tmp_path / "a.so", source=source
    )
    pl.register_engine(tmp_path / "a.so")
    program = program_of(lambda b, x: b.relu(x + noise(3)), x=[3])
    run = assert_matches_reference(program, {"x": noise(3)}, engines=["adder"])
    assert run.stats.ops_by_place == {"adder": 1, "cpu": 1}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("PIRLITE_VERSION", "99", "99"),
        (".execute = execute,", "", "execute"),
        ("if (program ||", "if (1 ||", "'copier' failed to build: .*status 1: it needs an input"),
        ("allocate(index,", "allocate(7,", "'copier' failed to run: .*allocated once, found 7"),
    ],
)
def test_a_faulty_library_is_named(tmp_path, old, new, message):
    def use():
        pl.register_engine(sample_engine(tmp_path, old, new))
        pl.compile(reference_case("copier"))({})

    pl.register_device(compile_sample(tmp_path))
    with pytest.raises(pl.PirliteError, match=message):
        use()


def test_entry_points_load_on_demand_and_a_broken_one_harms_no_other(tmp_path, monkeypatch):
    module = "from tests.engines.support import taking\nengine = taking('relu', 'theirs')"
    (tmp_path / "their_engines.py").write_text(module)
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    entries = "broken = nowhere:x\ntheirs = their_engines:engine"
    (info / "entry_points.txt").write_text(f"[pirlite.engines]\n{entries}\n")
    monkeypatch.syspath_prepend(tmp_path)
    installed.cache_clear()
    program = program_of(lambda b, x: b.relu(x), x=[3])
    try:
        with pytest.raises(pl.PirliteError, match="engine broken is not available"):
            pl.compile(program, engines=["broken"])
        assert "their_engines" not in sys.modules
        run = assert_matches_reference(program, {"x": noise(3)}, engines=["theirs"])
        assert run.stats.ops_by_place == {"theirs": 1}
    finally:
        installed.cache_clear()
        sys.modules.pop("their_engines", None)
