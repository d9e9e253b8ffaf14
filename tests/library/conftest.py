import pytest

from tests.library.support import needs


@pytest.fixture(autouse=True, scope="session")
def _a_c_compiler():
    needs("cc")
