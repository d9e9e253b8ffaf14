"""Generated kernels keep to the limits of the device that they are for."""

import functools
import operator
from types import SimpleNamespace

import pytest

import pirlite as pl
from tests.devices.support import usable
from tests.support import assert_matches_reference, noise, program_of


@pytest.fixture
def opencl():
    usable("opencl:0")
    from pirlite.devices import opencl

    return opencl


def test_each_opencl_device_has_its_own_limits(opencl, monkeypatch):
    def described(extensions, config, threads, first_axis, argument_bytes):
        return SimpleNamespace(
            type=opencl.cl.device_type.GPU,
            extensions=extensions,
            single_fp_config=config,
            max_work_group_size=threads,
            max_work_item_sizes=[first_axis, 1, 1],
            max_parameter_size=argument_bytes,
        )

    strong = described("a cl_khr_fp64", opencl.cl.device_fp_config.DENORM, 1024, 1024, 4352)
    monkeypatch.setattr(opencl, "_all_devices", lambda: [strong, described("a", 0, 128, 64, 256)])
    device, found = opencl.OpenCL(), []
    for index in range(2):
        with device.as_current(index):
            lacking = set(pl.Device.dtypes) - set(device.dtypes)
            found.append((device.max_block_size, device.max_argument_bytes, lacking))
    assert found == [(1024, 4352, set()), (64, 256, {"float64", "float16", "bfloat16"})]


@pytest.mark.parametrize(("inputs", "place"), [(3, "narrow:0"), (24, "narrow:0"), (31, "cpu")])
def test_a_kernel_takes_no_more_arguments_than_the_device_allows(opencl, inputs, place):
    class Narrow(opencl.OpenCL):
        """It allows what the least device of OpenCL's embedded profile does."""

        name, max_argument_bytes = "narrow", 256

        def launch(self, kernel, *rest):
            assert kernel.num_args * 8 <= self.max_argument_bytes
            super().launch(kernel, *rest)

    pl.register_device(Narrow())
    shapes = {f"x{index}": [2, 3, 5] for index in range(inputs)}
    program = program_of(lambda b, *xs: b.softmax(functools.reduce(operator.add, xs)), **shapes)
    feeds = {name: noise(*shape) for name, shape in shapes.items()}
    run = assert_matches_reference(program, feeds, place="narrow")
    assert run.stats.ops_by_place == {place: inputs}


def test_a_driver_that_does_not_know_the_processor(opencl, monkeypatch):
    def build(*_):
        raise opencl.cl.RuntimeError("error: unknown target CPU 'generic'")

    monkeypatch.setattr(opencl.cl.Program, "build", build)
    with pytest.raises(pl.PirliteError, match="too old for this processor.*pocl-opencl-icd"):
        opencl.OpenCL().compile("")
