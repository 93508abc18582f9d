"""Every test that takes `scratch` runs on every engine. `@pytest.mark.on(...)` names the only ones that it is for."""

import os
from fnmatch import fnmatchcase
from functools import cache
from pkgutil import resolve_name

import pytest

from tests.support.engines.heavy import FOLDER

SERVICES, HEAVY = [pytest.mark.services], [pytest.mark.engines]
ENGINES = {
    "duckdb": ("light:DuckDb", []),
    "sqlite": ("light:Sqlite", []),
    "postgres": ("light:Postgres", []),
    "mysql": ("light:Mysql", SERVICES),
    "bigquery": ("bigquery:BigQuery", SERVICES),
    "trino": ("heavy:Trino", HEAVY),
    "databricks": ("heavy:Databricks", HEAVY),
    "snowflake": ("heavy:Snowflake", HEAVY),
}
# The cases that fail, as globs on their names. docs/warehouses.md lists the same.
KNOWN_FAILURES = {}
# Left to `make test-engines`, to keep CI short.
SLOW_ON_ZETASQL = (
    "test_every_form_of_time_falls_on_the_same_days",
    "test_tables_are_measured_in_batches_and_a_bad_one_costs_only_itself",
)


@cache
def started(engine):
    """Or why it could not be, so that it is tried only once."""
    try:
        return resolve_name(f"tests.support.engines.{ENGINES[engine][0]}")()
    except Exception as error:
        return error


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("on")
        names = [name for name in (only.args if only else ENGINES) if FOLDER or ENGINES[name][1] is not HEAVY]
        if not FOLDER and metafunc.function.__name__ in SLOW_ON_ZETASQL:
            names.remove("bigquery")
        metafunc.parametrize("engine", [pytest.param(name, marks=ENGINES[name][1]) for name in names])


@pytest.fixture
def scratch(engine, request):
    """An empty warehouse."""
    for pattern, reason in KNOWN_FAILURES.get(engine, {}).items():
        if fnmatchcase(request.node.name, pattern):
            request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    if isinstance(warehouse := started(engine), Exception):
        if isinstance(warehouse, ModuleNotFoundError) and not os.environ.get("CI"):
            pytest.skip(f"{warehouse}: run `make install`")
        raise warehouse
    yield warehouse
    warehouse.clear()
