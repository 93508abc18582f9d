"""The tables that dbt has not built for a day, which the pipelines detector sees and freshness needs for a cause."""

from collections.abc import Mapping

from custodian_dagster.model.run_reports import LastBuild
from custodian_dagster.storage.state import StateStore

_KEY = "idle_models"


def idle_models(state: StateStore) -> dict[str, LastBuild]:
    return state.read(_KEY, dict[str, LastBuild]) or {}


def with_idle_models(state: StateStore, idle: Mapping[str, LastBuild]) -> dict[str, object]:
    return {_KEY: idle} if idle != idle_models(state) else {}
