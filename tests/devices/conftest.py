import pytest

from tests.devices.support import OPENCL_OR_GPU, compile_sample, usable


@pytest.fixture(scope="session")
def sample_library(tmp_path_factory):
    return compile_sample(tmp_path_factory.mktemp("device"))


@pytest.fixture(params=OPENCL_OR_GPU)
def place(request):
    return usable(request.param)
