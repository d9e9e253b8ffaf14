"""Finding, reading, caching and refusing ONNX files."""

import pickle
import tarfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import pirlite as pl
from tests.formats.onnx_import.support import assert_like_onnx_runtime, model_of_graph, parsed
from tests.support import assert_close, noise, python

METADATA = {"character": 'a\n"b"\n字', "": "no key"}


def layer(weights=None):
    """An initializer that is also an input, and an output that is declared wrongly."""
    weights = np.eye(40, dtype="float32") if weights is None else weights
    ports = {"x": ["batch", 40], "w": [40, 40], "y": [7]}
    x, w, y = (helper.make_tensor_value_info(name, 1, shape) for name, shape in ports.items())
    node = helper.make_node("MatMul", ["x", "w"], ["y"], "/dense/MatMul")
    graph = helper.make_graph([node], "main", [x, w], [y], [numpy_helper.from_array(weights, "w")])
    model = model_of_graph(graph)
    helper.set_model_props(model, METADATA)
    return model


def save_apart(model, path, location="weights.bin"):
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)
    return path


def test_every_way_to_give_a_model(tmp_path):
    model, x = layer(), noise(3, 40)
    (folder := tmp_path / "folder").mkdir()
    onnx.save(model, path := folder / "model.onnx")
    (folder / "config.json").write_text("{}")
    with tarfile.open(tmp_path / "model.tar", "w") as archive:
        archive.add(folder, "folder")
    apart = save_apart(layer(), tmp_path / "apart.onnx")
    for source in (
        model,
        model.SerializeToString(),
        path,
        folder,
        folder / "model",
        tmp_path / "model.tar",
        apart,
    ):
        program = pl.load(source)
        assert (list(program.inputs), list(program.weights)) == (["x"], ["w"])
        assert_close(pl.compile(program, opt=0)({"x": x})["y"], x)
    assert_close(pl.compile(folder)({"x": x})["y"], x)


def test_names_and_metadata_are_kept(tmp_path):
    program = pl.load(layer())
    assert pl.sizes_of(program.ops[-1].x) == ("batch", 40)
    assert program.label_of(program.ops[-2]) == "/dense/MatMul"
    copies = [program, pl.optimize(program), pickle.loads(pickle.dumps(program))]
    for name in ("a.mlir", "b.onnx", "c.json"):
        pl.save(program, tmp_path / name)
        copies.append(pl.load(tmp_path / name))
    assert [copy.metadata for copy in copies] == [METADATA] * 6


@pytest.mark.parametrize("name", ["?", "None", "-1", "unk", "*"])
def test_a_placeholder_is_no_name(name):
    model = parsed("f (float[a, b] x) => (float[a, b] y) { y = Relu(x) }")
    for dimension in model.graph.input[0].type.tensor_type.shape.dim:
        dimension.dim_param = name
    assert_like_onnx_runtime(model, {"x": noise(2, 3)})


def test_an_input_without_a_shape():
    model = layer()
    model.graph.input[0].type.tensor_type.ClearField("shape")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    with pytest.raises(pl.PirliteError, match="input 'x' has no shape"):
        pl.load(model)
    model.graph.node[0].op_type = "Gemm"
    assert pl.load(model).inputs["x"].shape == (None, None)


def test_a_warm_start_imports_neither_onnx_nor_the_compiler_and_notices_new_data(tmp_path):
    path, feeds = save_apart(layer(), tmp_path / "model.onnx"), {"x": np.ones((1, 40), "float32")}
    assert pl.compile(path)(feeds)["y"].sum() == 40
    script = (
        "import sys, pirlite as pl; y = pl.compile(sys.argv[1])({'x': [[1] * 40]})['y'];"
        "print(y.sum(), {'onnx', 'xdsl'} & set(sys.modules))"
    )
    assert python("-c", script, path) == "40.0 set()\n"
    (tmp_path / "weights.bin").write_bytes((2 * np.eye(40, dtype="float32")).tobytes())
    assert pl.compile(path)(feeds)["y"].sum() == 80


def test_external_data_must_be_whole_and_inside_the_folder(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    path, data = save_apart(layer(), folder / "model.onnx"), folder / "weights.bin"
    with pytest.raises(pl.PirliteError, match="give the model by its path"):
        pl.load(path.read_bytes())
    outside = data.rename(tmp_path / "weights.bin")
    with pytest.raises(pl.PirliteError, match="weights.bin is missing"):
        pl.compile(path)
    data.write_bytes(outside.read_bytes()[:100])
    with pytest.raises(pl.PirliteError, match="has 100 bytes"):
        pl.load(path)
    data.unlink()
    data.symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    for location in ("weights.bin", "../weights.bin", str(outside)):
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(pl.PirliteError, match="outside the model's folder"):
            pl.compile(path)


@pytest.mark.parametrize("given", ["voices/voice.onnx", "voices/voice", "voices"])
def test_settings_that_are_named_after_a_model_are_passed_over(given, tmp_path):
    (tmp_path / "voices").mkdir()
    onnx.save(layer(), tmp_path / "voices" / "voice.onnx")
    (tmp_path / f"{given}.json").write_text('{"sample_rate": 22050}')
    assert list(pl.load(tmp_path / given).weights) == ["w"]


def test_compile_says_what_to_do_with_a_model_proto():
    with pytest.raises(pl.PirliteError, match="make a Program of it with `load`"):
        pl.compile(layer())


def test_a_folder_of_links_to_blobs(tmp_path):
    for name in ("blobs", "snapshot"):
        (tmp_path / name).mkdir()
    save_apart(layer(), tmp_path / "blobs" / "model.onnx")
    for number, name in enumerate(("model.onnx", "weights.bin")):
        blob = (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / str(number))
        (tmp_path / "snapshot" / name).symlink_to(blob)
    assert list(pl.load(tmp_path / "snapshot").weights) == ["w"]


LACKING = """
f (float[2, 2] x, bool c, uint32[1] wide) => (float y, float[?] z, float[1] w, string[2, 2] s)
<int64[4] pads = {0, 0, 0, 0}> {
    d = Det(x)
    e = own.Mystery(d)
    y = If(c) <then_branch = a () => (float one) { one = own.Mystery(e) },
               else_branch = b () => (float two) { two = own.Other(x) }>
    z = Pad<mode = "spiral">(x, pads)
    w = Cast<to = 1>(wide)
    s = Cast<to = 8>(x)
}"""


def test_one_error_lists_all_that_is_lacking(command, tmp_path):
    listed = [
        *("Cast of strings (1)", "Det (1)", "Pad with mode 'spiral' (1)"),
        *("an input of uint32 (1)", "own.Mystery (2)", "own.Other (1)"),
    ]
    with pytest.raises(pl.PirliteError) as caught:
        pl.load(parsed(LACKING))
    assert str(caught.value).endswith(", ".join(listed))
    onnx.save(parsed(LACKING), tmp_path / "model.onnx")
    status, printed, _ = command(f"show {tmp_path}")
    assert status == 0
    assert "format  ONNX, opset 19" in printed
    assert "unsupported ops: 7\n      2 own.Mystery\n" in printed


def nested_calls(depth, calls):
    header = '<domain: "own", opset_import: ["": 19, "own": 1]>'
    body = " ".join(f"v{at + 1} = own.F{{0}}(v{at})" for at in range(calls))
    functions = [
        f"{header} F{at} (v0) => (v{calls}) {{ {body.format(at + 1)} }}" for at in range(depth)
    ]
    return "\n".join(["f (float x) => (float y) { y = own.F0(x) }", *functions])


@pytest.mark.parametrize(
    ("text", "opset", "message"),
    [
        ("f (float x) => (float y) { y = Add(x, z) z = Relu(y) }", 19, "has a cycle"),
        ("f (float x) => (float y) { y = Add(x, z) }", 19, "an input that something defines"),
        ("f (float x) => (float y) { z = Relu(x) }", 19, "an output that something defines"),
        ("f (float x) => (float y) { y = Relu(x) y = Neg(x) }", 19, "two nodes write"),
        ("f (float x) => (float y) { y = Relu(x, x) }", 19, "at most 1 inputs, found 2"),
        ("f (float x) => (float y) { y = Elu<alpha = 1>(x) }", 19, "alpha to be of type FLOAT"),
        ("f (float x) => (float y) { y = Abs<mood = 1>(x) }", 19, "Abs with the attribute mood"),
        ("f (float x) => (float y) { y = Add(x, x) }", 6, "convert the model to opset 7"),
        ("f (float x) => (float y) { y = Abs(x) }", 999, "needs a newer onnx package"),
        ("f (float[2] x) => (float y) { y = Softmax<axis = 3>(x) }", 19, r"node 0 \(Softmax\)"),
        ("f (float x, int64[?] s) => (float y) { y = Reshape(x, s) }", 19, "ranks must be fixed"),
        ("f (float[99999999, 99999] x) => (float y) { y = Abs(x) }", 19, "MAX_TENSOR_BYTES"),
        ("f () => (float y) <int64[1] s = {99999999999}> { y = ConstantOfShape(s) }", 19, "limit"),
        (nested_calls(1, 1).replace("own.F1", "own.F0"), 19, "'F0' calls itself"),
        (nested_calls(12, 9), 19, "PIRLITE_MAX_OPS"),
        (nested_calls(30, 1), 19, "PIRLITE_MAX_NESTING"),
    ],
)
def test_a_bad_graph_is_explained(text, opset, message):
    with pytest.raises(pl.PirliteError, match=message):
        pl.load(parsed(text, opset))


def test_a_bad_file_is_explained(tmp_path):
    huge = layer()
    huge.graph.initializer[0].CopyFrom(TensorProto(name="w", data_type=1, dims=[2**20, 2**20]))
    whole = layer().SerializeToString()
    for data, message in (
        (whole[:-200], "is no whole ONNX model"),
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (huge.SerializeToString(), "tensor 'w': it has 4398046511104 bytes"),
    ):
        (tmp_path / "model.onnx").write_bytes(data)
        for source, read in ((data, pl.load), (tmp_path, pl.load), (tmp_path, pl.compile)):
            with pytest.raises(pl.PirliteError, match=message):
                read(source)
    (tmp_path / "other.onnx").write_bytes(whole)
    with pytest.raises(pl.PirliteError, match="several models.*model.onnx, other.onnx"):
        pl.load(tmp_path)
