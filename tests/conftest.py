import os

import pytest
from hypothesis import settings

from custodian_dagster.metrics.engine import faults
from tests.support.demo import built_demo, demo_site
from tests.support.site import any_site, remote_site, site

__all__ = ["any_site", "built_demo", "demo_site", "remote_site", "site"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_OUTSIDE = ("CUSTODIAN_CONFIG", "CUSTODIAN_HOME", "DAGSTER_HOME", "DATAHUB_GMS_", "SLACK_", "SMTP_")

if not os.environ.get("CUSTODIAN_TEST_LIVE"):
    # A developer's own server and channels must never be reached from a test.
    for name in [name for name in os.environ if name.startswith(_OUTSIDE)]:
        del os.environ[name]

# Tests also start Dagster, dbt and DataHub's client themselves, and no AWS client may ask for a machine's role.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DAGSTER_DISABLE_TELEMETRY="1",
    DATAHUB_TELEMETRY_ENABLED="false",
    DO_NOT_TRACK="1",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true",
)


def fail_on_fault(record):
    """The metric engine turns an unforeseen error into UNKNOWN, which a test must not take for an answer."""
    pytest.fail(record.getMessage())


faults.log.addFilter(fail_on_fault)


@pytest.fixture
def contained_faults(monkeypatch):
    monkeypatch.setattr(faults.log, "filters", [])


@pytest.fixture(autouse=True)
def _restored_environment():
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)
