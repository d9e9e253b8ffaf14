import pytest

pytest.register_assert_rewrite("tests.support")

from tests.oracle.child import Paddle  # noqa: E402
from tests.support import reseed  # noqa: E402


@pytest.fixture(autouse=True)
def _same_noise_in_any_order():
    reseed()


@pytest.fixture(scope="session")
def paddle():
    child = Paddle()
    yield child
    child.close()


@pytest.fixture(autouse=True, scope="session")
def _disk_cache_of_its_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIRLITE_CACHE_DIR", str(tmp_path_factory.mktemp("code")))
        yield
