import pytest

from tests.support.volume import Shop


@pytest.fixture
def shop(site):
    return Shop(site)
