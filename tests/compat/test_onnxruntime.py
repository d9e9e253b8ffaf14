"""The stand-in for `onnxruntime`."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

from pirlite.compat import onnxruntime as stand_in
from pirlite.runtime.cpu_count import usable_processors
from tests.compat.transcripts import assert_same_transcripts, transcript
from tests.formats.onnx_import.support import parsed
from tests.support import assert_close, example_in, noise, python

GRAPH = """small (float[batch, 3] x, int32[batch, ?] at, int64 n, float[3] w) => (
        float[batch, columns] picked, double[batch, width] scaled, bool flag)
    <float[3] w = {1, 2, 3}> {
    product = Mul(x, w)
    picked = GatherElements<axis = 1>(product, at)
    scaled = Cast<to = 11>(product)
    flag = Less(n, n)
}"""
CALLS = """
    ort.get_device(), "CPUExecutionProvider" in ort.get_available_providers()
    ort.disable_telemetry_events(), ort.set_default_logger_severity(4)
    list(ort.GraphOptimizationLevel.__members__.values()), ort.GraphOptimizationLevel(2)
    list(ort.ExecutionMode.__members__.values()), list(ort.ExecutionOrder.__members__.values())
    (options := ort.SessionOptions()).intra_op_num_threads, options.inter_op_num_threads
    options.enable_cpu_mem_arena, options.enable_mem_pattern, options.log_severity_level
    options.graph_optimization_level, options.execution_mode, options.optimized_model_filepath
    setattr(options, "intra_op_num_threads", 10), setattr(options, "log_severity_level", 4)
    setattr(options, "intra_op_threads", 1)
    options.add_session_config_entry("a", "1"), options.get_session_config_entry("a")
    options.get_session_config_entry("b")
    (session := ort.InferenceSession(path, options, [("CPUExecutionProvider", {"a": 1})]))
    [[x.name, x.type, x.shape] for x in session.get_inputs() + session.get_outputs()]
    (meta := session.get_modelmeta()).custom_metadata_map, meta.graph_name, meta.producer_name
    meta.version, meta.domain, meta.description, meta.graph_description
    session.get_providers(), session.get_provider_options()
    session.get_session_options().intra_op_num_threads
    session.run(None, feeds), session.run([], feeds)
    session.run(["flag", "picked"], feeds), session.run(("scaled",), input_feed=feeds)
    session.run(None, feeds | {"at": [[2], [0]], "x": np.asfortranarray(feeds["x"])})
    session.run(None, feeds | {"at": np.int32([[1]])})
    session.run(["other"], feeds)
    session.run(None, feeds | {"other": feeds["x"]})
    session.run(None, {"x": feeds["x"]})
    session.run(None, feeds | {"x": np.float64(feeds["x"])})
    session.run(None, feeds | {"x": feeds["x"][0]})
    session.run(None, feeds | {"x": feeds["x"][:, :2]})
    (run := ort.RunOptions()).add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    session.run(None, feeds, run)
    setattr(run, "terminate", True), session.run(None, feeds, run_options=run)
    ort.InferenceSession(str(path), providers=["TensorrtExecutionProvider"]).get_providers()
    ort.InferenceSession(path.read_bytes()).run(None, feeds)
    ort.InferenceSession(path.rename(path.with_suffix(".bin"))).run(None, feeds)
    ort.InferenceSession(path)
    ort.InferenceSession(b"this is no model")
    ort.InferenceSession(3)
    ort.InferenceSession(path.with_suffix(".bin"), providers="CUDA").get_providers()
"""


@pytest.fixture
def model():
    model = parsed(GRAPH)
    model.producer_name, model.doc_string = "a test", "größer"
    onnx.helper.set_model_props(model, {"character": "a\n字"})
    return model


@pytest.fixture
def feeds():
    return {"x": noise(2, 3), "at": np.int32([[0, 2], [1, 1]]), "n": np.array(3)}


def test_each_call_gives_what_onnx_runtimes_does(model, feeds, tmp_path):
    def transcript_of(ort):
        onnx.save(model, path := tmp_path / "model.onnx")
        return transcript(CALLS, {"ort": ort, "np": np, "path": path, "feeds": feeds})

    assert_same_transcripts(transcript_of(stand_in), transcript_of(onnxruntime))


def test_only_a_start_that_compiles_says_so(model, caplog):
    model.graph.name = "one that no other test compiles"
    with caplog.at_level(logging.WARNING, "pirlite"):
        sessions = [stand_in.InferenceSession(model.SerializeToString()) for _ in range(2)]
    assert len(caplog.messages) == 1
    assert "is compiling a model" in caplog.text
    assert sessions[1].compiled.stats.kernels_compiled == 0


def test_threads_share_a_session_and_own_their_outputs(model, feeds):
    options = stand_in.SessionOptions()
    options.intra_op_num_threads = 5000
    session = stand_in.InferenceSession(model.SerializeToString(), options)
    inputs = [feeds | {"x": noise(2, 3)} for _ in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: session.run(["scaled"], x)[0], inputs))
    assert_close(np.stack(results), np.float64([x["x"] * np.float32([1, 2, 3]) for x in inputs]))
    assert session.compiled._options.threads == usable_processors()


def test_what_cannot_be_done_is_said(model, feeds):
    options, errors = stand_in.SessionOptions(), stand_in.capi.onnxruntime_pybind11_state
    options.enable_profiling = True
    with pytest.warns(UserWarning, match="cannot honour enable_profiling"):
        session = stand_in.InferenceSession(model.SerializeToString(), options)
    for owner, name in (
        (session, "io_binding"),
        (stand_in, "OrtValue"),
        (options, "add_initializer"),
    ):
        with pytest.raises(AttributeError, match=f"stand-in for onnxruntime has no .*{name}"):
            getattr(owner, name)
    with pytest.raises(errors.InvalidArgument, match="unknown input 'w'"):
        session.run(None, feeds | {"w": noise(3)})
    with pytest.raises(errors.Fail, match="expected indices from -3 to 2"):
        session.run(None, feeds | {"at": np.int32([[0], [9]])})
    model.graph.node[0].op_type = "Det"
    with pytest.raises(errors.Fail, match="needs what pirlite lacks"):
        stand_in.InferenceSession(model.SerializeToString())


def test_a_file_that_is_cut_in_its_graph_gets_an_error(model, tmp_path):
    data, errors = model.SerializeToString(), stand_in.capi.onnxruntime_pybind11_state
    graph = model.graph.SerializeToString()
    for length in range(data.index(graph) + len(graph)):
        (path := tmp_path / "model.onnx").write_bytes(data[:length])
        with pytest.raises(errors.InvalidProtobuf, match="fetch or export it again"):
            stand_in.InferenceSession(path)


def test_a_session_without_an_arena_keeps_no_working_memory(model, feeds):
    options = stand_in.SessionOptions()
    session = stand_in.InferenceSession(model.SerializeToString(), options)
    for has_arena in (True, False):
        options.enable_cpu_mem_arena = has_arena
        session.run(None, feeds)
        assert len(session.compiled._compiled.caller.runner.idle) == has_arena


def test_install_replaces_the_package_and_a_warm_start_loads_no_compiler(model, tmp_path):
    onnx.save(model, path := tmp_path / "model.onnx")
    stand_in.InferenceSession(path)
    script = f"""
import sys, pirlite as pl, pirlite.compat.onnxruntime as stand_in
print("onnxruntime" in sys.modules)
{example_in("onnxruntime-api.md")}
stand_in.install()
import onnxruntime.capi.onnxruntime_pybind11_state as state
from onnxruntime import InferenceSession
try:
    InferenceSession({str(path)!r}).run(["other"], {{}})
except state.InvalidArgument:
    print(*sorted({{"onnx", "xdsl", "attrs"}} & sys.modules.keys()), "caught")
try:
    pl.OnnxRuntime()
except pl.PirliteError as error:
    print("stand-in" in str(error))
"""
    assert python("-W", "error", "-c", script).split() == ["False", "caught", "True"]


def test_a_bare_entry_in_sys_modules_serves_too_and_a_late_install_warns():
    script = """
import sys, types, warnings, pirlite.compat.onnxruntime as stand_in
errors = stand_in.capi.onnxruntime_pybind11_state
sys.modules["onnxruntime"] = stand_in
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
print(InvalidArgument is errors.InvalidArgument)
sys.modules["onnxruntime"] = types.ModuleType("onnxruntime")
with warnings.catch_warnings(record=True) as caught:
    stand_in.install()
print("Call install() first" in str(caught[0].message))
"""
    assert python("-c", script).split() == ["True", "True"]
