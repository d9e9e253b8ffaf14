"""Makes the same calls on a runtime and on its stand-in, and notes what each gives."""

import enum
import warnings

import numpy as np

from tests.support import DIGITS, assert_close


def transcript(calls, names):
    """Each line with its value, or with the classes of its exception, and whether it warned."""
    entries = []
    for line in calls.strip().splitlines():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                value = _plain(eval(line.strip(), names))
            except Exception as error:
                value = Raised(kind.__name__ for kind in type(error).__mro__)
        entries.append((line.strip(), value, any(x.category is UserWarning for x in caught)))
    return entries


class Raised(list):
    pass


def _plain(value):
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, enum.Enum) or hasattr(type(value), "__members__"):
        return value.name, value.value
    return value if isinstance(value, str | int | dict | np.ndarray | None) else "an object"


def assert_same_transcripts(ours, theirs):
    for (line, *found), (_, *expected) in zip(ours, theirs, strict=True):
        try:
            _assert_same(found, expected)
        except AssertionError as error:
            raise AssertionError(f"{line} gives {found}, not {expected}") from error


def _assert_same(found, expected):
    if isinstance(expected, Raised):
        assert isinstance(found, Raised)
        assert expected[0] in found
    elif isinstance(expected, list):
        assert (type(found), len(found)) == (list, len(expected))
        for pair in zip(found, expected, strict=True):
            _assert_same(*pair)
    elif isinstance(expected, np.ndarray):
        assert_close(found, expected)
    else:
        assert found == expected


PADDLE_CALLS = """
    [inference.PrecisionType.Float32, inference.PrecisionType.Half, inference.Config.Precision.Int8]
    (config := inference.Config(f"{prefix}.json", f"{prefix}.pdiparams"))
    config.prog_file(), config.params_file(), config.use_gpu(), config.tensorrt_engine_enabled()
    config.set_cpu_math_library_num_threads(10), config.cpu_math_library_num_threads()
    config.disable_gpu(), config.enable_mkldnn(), config.set_mkldnn_cache_capacity(10)
    config.disable_mkldnn(), config.enable_memory_optim(), config.disable_glog_info()
    config.delete_pass("some_pass"), config.switch_use_feed_fetch_ops(False)
    config.switch_ir_optim(True), config.enable_new_ir(True), config.enable_new_executor()
    config.set_optimization_level(3)
    inference.Config().enable_tensorrt_engine(workspace_size=1 << 30)
    inference.Config().enable_xpu(1)
    config.no_such_method()
    (predictor := inference.create_predictor(config))
    predictor.get_input_names(), predictor.get_output_names()
    (given := predictor.get_input_handle("image"))
    (taken := predictor.get_output_handle("fetch_name_0"))
    predictor.get_input_handle("other")
    predictor.get_output_handle("other")
    taken.shape(), given.type()
    taken.copy_to_cpu()
    predictor.run()
    given.copy_from_cpu([1.0])
    given.reshape([3, 1, 8, 8]), given.shape(), given.copy_from_cpu(images)
    predictor.run(), taken.copy_to_cpu(), taken.shape(), taken.type()
    taken.copy_to_cpu().fill(7), taken.copy_to_cpu()
    given.copy_from_cpu(changed := images[::2, :, ::-1].copy("F")), changed.fill(0)
    predictor.run(), predictor.try_shrink_memory(), taken.copy_to_cpu()
    (other := predictor.clone()).get_input_handle("image").copy_from_cpu(images[:1]), other.run()
    other.get_output_handle("fetch_name_0").copy_to_cpu(), taken.shape()
    given.copy_from_cpu(images[:, 0]), predictor.run()
    inference.Config(str(prefix.parent), "inference").params_file()
    inference.create_predictor(inference.Config("missing.json", "missing.pdiparams"))
"""


def paddle_transcript(inference):
    images = np.random.default_rng(0).random((3, 1, 8, 8), "float32")
    names = {"inference": inference, "prefix": DIGITS / "inference", "images": images}
    return transcript(PADDLE_CALLS, names)
