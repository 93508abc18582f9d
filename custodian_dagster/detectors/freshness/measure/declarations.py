"""Gathering every promise: from the settings, the catalogue and dbt."""

from typing import TYPE_CHECKING

from custodian_dagster.detectors.freshness.measure.dbt_sources import (
    loaded_dbt_sources,
    read_dbt_sources,
)
from custodian_dagster.detectors.freshness.rules.declarations import DbtSource, Declared, declare
from custodian_dagster.model.errors import SettingsError
from custodian_dagster.model.estate import Estate
from custodian_dagster.settings import Settings

if TYPE_CHECKING:
    pass


def read_declarations(estate: Estate, settings: Settings) -> tuple[Declared, str | None]:
    """The declarations, and why dbt's are missing from them, if they are."""
    sources: list[DbtSource] = []
    problem = None
    if settings.freshness_options.dbt and (manifest := settings.dbt.manifest_path):
        try:
            sources = read_dbt_sources(manifest)
        except SettingsError as error:
            problem = f"dbt's freshness declarations were left out. {error}"
    elif settings.freshness_options.dbt:
        sources = loaded_dbt_sources(estate)
    return declare(estate, settings.freshness, settings.freshness_options, sources), problem
