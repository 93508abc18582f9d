import pytest

from tests.support.warehouses import ENGINES, ScratchWarehouse


@pytest.fixture(scope="module", params=ENGINES)
def shared_warehouse(request, tmp_path_factory):
    return ScratchWarehouse(request.param, tmp_path_factory.mktemp("warehouse"))


@pytest.fixture
def scratch(shared_warehouse):
    """A warehouse on each real engine, with no table named `t`."""
    shared_warehouse.execute("DROP TABLE IF EXISTS t")
    return shared_warehouse
