"""RapidOCR and PaddleOCR read a page on pirlite, with the trained models in RapidOCR's wheel.

Each script has a process of its own, since the tools change logging and load OpenCV.
"""

import json
import os
import shutil

import pytest
from PIL import Image, ImageDraw, ImageFont

import pirlite as pl
from pirlite.compat import onnxruntime as stand_in
from pirlite.integrations import paddlex
from pirlite.integrations.versions import TESTED
from tests.support import ROOT, example_in, python, unavailable

TOOLS = ROOT / ".venv" / "ocr-tools"
LINES = ["Invoice 4817 shows a total", "The quick brown fox", "due on March 3rd"]
OFFLINE = """
import json, sys, numpy as np, pirlite as pl
def refuse(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo"), "it tried to use the network"
sys.addaudithook(refuse)
def failure(call):
    try:
        call()
    except pl.PirliteError as error:
        return str(error)
"""


def run(script, folder, tools=TOOLS):
    """What the script leaves in `found`."""
    page = Image.new("RGB", (480, 200), "white")
    for row, text in enumerate(LINES):
        ImageDraw.Draw(page).text((20, 20 + 60 * row), text, "black", ImageFont.load_default(26))
    page.save(folder / "page.png")
    settings = {"PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True", "PADDLE_PDX_CACHE_HOME": "home"}
    settings["PYTHONPATH"] = os.pathsep.join(map(str, [tools, ROOT]))
    script = f"{OFFLINE}{script}\nprint(json.dumps(found))"
    return json.loads(python("-c", script, cwd=folder, env=os.environ | settings).splitlines()[-1])


def write_config(folder, name, steps, last):
    config = {"Global": {"model_name": name}, "PreProcess": {"transform_ops": steps}}
    (folder / "inference.yml").write_text(json.dumps(config | {"PostProcess": last}), "utf-8")


def check_rapidocr(folder):
    script = """
import warnings, rapidocr
ours = RapidOCR(params={"EngineConfig.pirlite.threads": 10})
read = ours("page.png")
found = {"loaded": "onnxruntime" in sys.modules, "texts": read.txts}
usual = rapidocr.RapidOCR()
expected = usual("page.png")
found["same"] = read.txts == expected.txts and bool(abs(read.boxes - expected.boxes).max() <= 2)
found["engine"] = type(usual.text_rec.session).__name__
stages = ours.text_det, ours.text_cls, ours.text_rec
found["on NumPy"] = [x for each in stages for x in each.session.compiled.stats.fallback_ops]
found["errors"] = [
    failure(lambda: RapidOCR(params={"EngineConfig.pirlite.thread": 1})),
    failure(lambda: RapidOCR(params={"Det.engine_type": rapidocr.EngineType.TENSORRT})),
]
with warnings.catch_warnings(record=True) as caught:
    RapidOCR(params={"EngineConfig.onnxruntime.use_cuda": True})
found["errors"] += [str(x.message) for x in caught]
"""
    found = run(example_in("rapidocr.md") + script, folder)
    misspelt, tensorrt, cuda = found.pop("errors")
    usual = {"same": True, "engine": "OrtInferSession"}
    assert found == {"loaded": False, "texts": LINES, "on NumPy": []} | usual
    assert "did you mean 'threads'" in misspelt
    assert "cannot run the models of the engine 'tensorrt'" in tensorrt
    assert "cannot honour use_cuda" in cuda


def check_paddleocr(folder, models):
    for stage in ("det", "rec"):
        (folder / stage).mkdir()
        shutil.copy(models / f"PP-OCRv6_{stage}_small.onnx", folder / stage / "inference.onnx")
    steps = [{"DetResizeForTest": {}}, {"NormalizeImage": {}}, {"ToCHWImage": {}}]
    write_config(folder / "det", "PP-OCRv6_small_det", steps, {"name": "DBPostProcess"})
    meta = stand_in.InferenceSession(folder / "rec" / "inference.onnx").get_modelmeta()
    alphabet = meta.custom_metadata_map["character"].splitlines()
    steps = [{"RecResizeImg": {"image_shape": [3, 48, 320]}}]
    last = {"name": "CTCLabelDecode", "character_dict": alphabet}
    write_config(folder / "rec", "PP-OCRv6_small_rec", steps, last)

    b = pl.Builder()  # its inputs are not in sorted order
    b.fetch(b.data("image", [1]) - b.data("im_shape", [1]) * b.parameter("w", [2.0]), "y")
    (folder / "other").mkdir()
    pl.save(b.program, folder / "other" / "inference.json")
    script = """
register()
from paddlex.inference.models.engines import InferenceEngine
runner = InferenceEngine.get("pirlite")().build_runner(
    model_name="other", model_dir="other", model_config={}, engine_config={})
[y] = runner(x=[np.float32([1]), np.float32([9])])
found = ocr.predict("page.png")[0]["rec_texts"], y.item()
"""
    start = "sys.modules.update(paddle=None, onnxruntime=None)\n" + example_in("paddleocr.md")
    assert run(start + script, folder) == [LINES, 7]


def test_both_tools_read_a_page(tmp_path):
    """They are one test so that the second finds its kernels in the cache."""
    for package, version in TESTED.items():
        if not (TOOLS / f"{package}-{version}.dist-info").exists():
            unavailable(f"{package} {version} is not in {TOOLS}; `make test` puts it there")
    check_rapidocr(tmp_path)
    check_paddleocr(tmp_path, TOOLS / "rapidocr" / "models")


@pytest.mark.parametrize(
    ("config", "device", "expected"),
    [
        ({}, None, (None, "highest", "cpu")),
        ({"cpu_threads": 10, "enable_new_ir": True}, "cpu", (10, "highest", "cpu")),
        ({"threads": 3, "precision": "high", "place": "opencl"}, "cpu", (3, "high", "opencl")),
        ({"intra_op_num_threads": 2, "run_mode": "mkldnn"}, "gpu:1", (2, "highest", "cuda:1")),
        ({"thread": 3}, "cpu", "did you mean 'threads'"),
        ({"run_mode": "trt_fp16"}, "gpu", "found trt_fp16"),
        ({}, "npu", "cannot run on the device 'npu'"),
    ],
)
def test_the_engine_config_of_paddlex(config, device, expected):
    if isinstance(expected, str):
        with pytest.raises(pl.PirliteError, match=expected):
            paddlex._options_of(config, device)
    else:
        assert tuple(paddlex._options_of(config, device).values()) == expected


def test_a_release_that_does_not_fit_is_told_the_tested_one(tmp_path):
    for package in ("rapidocr", "paddlex"):
        (tmp_path / f"{package}.py").touch()
    script = """
from pirlite.integrations.paddlex import register
found = failure(register), failure(lambda: __import__("pirlite.integrations.rapidocr"))
"""
    first, second = run(script, tmp_path, tools=tmp_path)
    assert "was tested with paddlex 3.7.2" in first
    assert "was tested with rapidocr 3.10.0" in second
