"""Which tables are staged, and the activity of tables with no consumer."""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import NamedTuple

from custodian_dagster.detectors.sweep.model.activity import Activity


class Staging(NamedTuple):
    since: datetime
    """On the real clock. Re-ingestion that wipes the tag does not reset it."""
    score: float
    size_bytes: int | None
    table: str
    """The urn that stands for it and its siblings."""


class AssetConsumers(NamedTuple):
    """What Dagster last showed of the team's assets, for the runs that cannot see them."""

    seen_on: date
    by_table: dict[str, list[str]]


@dataclass
class Ledger:
    staged: dict[str, Staging] = field(default_factory=dict)
    activity: dict[str, Activity] = field(default_factory=dict)
    overview: str = ""
    """The summary's account of the whole estate, which a scoped run carries over."""
    staged_on: dict[str, str] = field(default_factory=dict)
    """By table, the stagings of the last day that had any. They count against its limit even once they are decided."""
    assets: AssetConsumers | None = None
