"""Asking Custodian from Python. Nothing here imports Dagster."""

from custodian_dagster.model.errors import CustodianError
from custodian_dagster.model.estate import NoSuchEntity
from custodian_dagster.settings import Settings, load_settings
from custodian_dagster.status.answers import Checked, Problem, Status, TableStatus
from custodian_dagster.status.asking import open_statuses

__all__ = ["Checked", "CustodianError", "NoSuchEntity", "Problem", "Status", "TableStatus", "table_status"]


def table_status(table: str, settings: Settings | None = None) -> TableStatus:
    """Can this table, dashboard or ML model be trusted now? It is named by its urn, or by the end of its name.

    The answer comes from stored results and people's decisions. A name that fits nothing, or several, raises
    `NoSuchEntity`.
    """
    with open_statuses(settings or load_settings()) as statuses:
        return statuses.of(table)
