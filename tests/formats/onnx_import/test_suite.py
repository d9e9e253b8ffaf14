"""ONNX's own operator tests: those of the default domain, on tensors of pirlite's dtypes."""

import os
import re
import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import pirlite as pl
from pirlite.formats.onnx.node import NEWEST_OPSET
from pirlite.runtime.dtypes import all_dtypes
from tests.formats.onnx_import.backend import Backend, as_array
from tests.support import is_in_share, unavailable

EXPECTED_REFUSALS = {
    # The start of the tests' names, and what the error says.
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "runtimes disagree",
    "bitcast": "BitCast",
    "col2im": "Col2Im",
    "(basic_)?deform_conv": "DeformConv",
    "dequantizepacked": "DequantizePacked",
    "det_": "Det",
    "dft(?!.*opset19)": "DFT with a computed axis",
    "gridsample_bicubic": "GridSample with mode 'cubic'",
    "maxunpool_export_with_output_shape": "runtimes disagree",
    "melweightmatrix": "MelWeightMatrix",
    "pack_": "Cast of uint32",
    "roialign_mode_max": "RoiAlign with mode 'max'",
    "scatter(_elements|nd)_mean": "with reduction 'mean'",
    "tfidfvectorizer": "TfIdfVectorizer",
}
DTYPES = set(map(onnx.helper.np_dtype_to_tensor_dtype, all_dtypes()))
EVERY_GENERATED = int(os.environ.get("PIRLITE_ONNX_EVERY", "40"))
"""One test in so many runs on generated code, which takes five times as long."""


def is_in_scope(case):
    graph = case.model.graph
    is_known = all(x.domain == "" and x.version <= NEWEST_OPSET for x in case.model.opset_import)
    has_our_dtypes = all(
        x.type.tensor_type.elem_type in DTYPES for x in [*graph.input, *graph.output]
    )
    return (
        is_known
        and has_our_dtypes
        and not re.search("training|bernoulli|random|image_decoder", case.name)
    )


def fault_in(case, opt):
    refusal = next(
        (y for x, y in EXPECTED_REFUSALS.items() if re.match(f"test_{x}", case.name)), None
    )
    try:
        prepared = Backend.prepare(case.model, opt=opt)
        for inputs, outputs in case.data_sets:
            for found, expected in zip(prepared.run(inputs), map(as_array, outputs), strict=True):
                assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
                if expected.dtype.kind in "biu":
                    np.testing.assert_array_equal(found, expected)
                else:
                    rtol = max(
                        case.rtol, {"float16": 2**-9, "bfloat16": 2**-6}.get(found.dtype.name, 0)
                    )
                    np.testing.assert_allclose(
                        found.astype(float), expected.astype(float), rtol, 1e-6
                    )
    except pl.PirliteError as error:
        return None if refusal and refusal in str(error) else str(error)
    except AssertionError as error:
        return f"wrong: {error}"
    return refusal and "it is not refused any more"


def test_each_answer_is_right_or_an_expected_refusal():
    if onnx.defs.onnx_opset_version() < NEWEST_OPSET:
        unavailable("the tests in older releases of onnx have some wrong answers")
    with warnings.catch_warnings(action="ignore"):  # making the cases divides by zero on purpose
        cases = list(filter(is_in_scope, collect_testcases()))
    assert len(cases) > 1000
    firsts = {case.name.split("_")[1]: case.name for case in reversed(cases)}.values()
    cases = [case for case in cases if case.name in firsts or is_in_share(case.name)]
    faults = {
        case.name: fault
        for number, case in enumerate(cases)
        if (fault := fault_in(case, 0 if number % EVERY_GENERATED else 2))
    }
    assert faults == {}
