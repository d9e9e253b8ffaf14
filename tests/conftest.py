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
