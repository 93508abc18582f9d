"""How dead tables are scored, and what spares them."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, model_validator

from custodian_dagster.model.settings_base import Duration, Names, SettingsGroup

Score = Annotated[float, Field(ge=0, le=1)]


class Weights(SettingsGroup):
    """What each signal adds to the score."""

    no_downstream: Score = 0.40
    no_owner: Score = 0.25
    no_description: Score = 0.15
    stale: Score = 0.10
    no_queries: Score = 0.10

    @model_validator(mode="after")
    def _at_most_one(self) -> Self:
        if (total := round(sum(self.model_dump().values()), 6)) > 1:
            raise ValueError(f"the weights add up to {total:g}, defaults included. Lower some so that they reach 1")
        return self


class Holds(SettingsGroup):
    """Globs on the names of tags, terms and properties. Letter case and punctuation are ignored."""

    retention: Names = ("*retention*", "*retain*")
    legal_hold: Names = ("*legal_hold*", "*litigation*", "*do_not_delete*", "*do_not_drop*")
    engine_settings: Names = (
        "*retention_time",
        "*retention_time_in_days",
        "*retention.ms",
        "*retention.bytes",
        "*retention.minutes",
        "*log.retention.hours",
        "*retention.check.interval*",
        "*RetentionDuration*",
        "*retention_period_hours",
        "hoodie.*",
        "*num-retained*",
        "*time-retained",
    )
    """Custom properties that tune an engine's own clean-up, and are no hold."""


class SweepSettings(SettingsGroup):
    weights: Weights = Weights()
    threshold: Score = 0.65
    """The score from which a table is a candidate."""
    threshold_without_usage: Score = 0.80
    """The same, where the table's usage is not observed."""
    stale_after: Duration = timedelta(days=90)
    """How old a table's last data write must be to add to the score."""
    read_window: Duration = timedelta(days=100)
    """A query or a job run this recent keeps a table. Longer than a quarter, so that period-end readers are seen."""
    write_window: Duration = timedelta(days=30)
    """A write this recent keeps a table, unless the table was measured as unread."""
    new_for: Duration = timedelta(days=30)
    """How long a table is spared after it was created."""
    lost_consumer_for: Duration = timedelta(days=7)
    """How long a table is spared after it has lost its last consumer."""
    usage_gap: Duration = timedelta(days=3)
    """The longest gap in usage rows that still counts as unbroken observation."""
    quiet_for: Duration = timedelta(days=7)
    """How long a warehouse's own record must show no read before that adds to the score."""
    ignore_users: Names = ()
    """Accounts whose queries are no use of a table, such as profilers and backups."""
    holds: Holds = Holds()
