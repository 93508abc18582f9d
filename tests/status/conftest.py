import pytest

from tests.support.status import Shop


@pytest.fixture
def shop(site):
    return Shop(site)
