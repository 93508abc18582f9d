"""The columns that the warehouses list now, which is sooner than any ingestion."""

from collections.abc import Sequence
from typing import NamedTuple

from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.settings import Settings


class Listing(NamedTuple):
    platform: str
    columns: tuple[tuple[str, str], ...]
    """Names and types. Empty when its warehouse should have it, and is away or does not list it."""


def read_listings(tables: Sequence[Entity], estate: Estate, settings: Settings) -> dict[str, Listing]:
    """By urn. A table that no warehouse is configured for, or shows in full, is left out."""
    if not (tables and settings.warehouses and settings.schema_options.warehouse):
        return {}
    # A run with no warehouse never loads sqlglot or a driver.
    from custodian_dagster.warehouse.locate import Located, Problem, locate_tables

    listings = {}
    for urn, place in locate_tables(tables, estate, settings.warehouses).items():
        if isinstance(place, Located):
            if place.table.may_hide_columns:
                continue
            columns = tuple((column.name, column.type_name) for column in place.table.columns)
            listings[urn] = Listing(place.warehouse.platform, columns)
        elif place.problem in (Problem.WAREHOUSE_DOWN, Problem.NOT_FOUND):
            listings[urn] = Listing("", ())
    return listings
