"""How changes in the catalogue start runs."""

from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, WithJsonSchema

from custodian_dagster.model.settings_base import Duration, SettingsGroup, parse_duration


def _interval(value: object) -> timedelta:
    """A bare number is seconds, as it is on Dagster's own sensors."""
    return parse_duration(f"{value}s" if str(value).strip().isdecimal() else value)


Interval = Annotated[
    timedelta, BeforeValidator(_interval), WithJsonSchema({"type": ["string", "integer"], "examples": ["5m", 300]})
]


class WatchSettings(SettingsGroup):
    enabled: bool = True
    """Whether the `datahub_changes` sensor starts switched on."""
    poll_interval: Interval = timedelta(seconds=300)
    """How often the catalogue is asked what changed."""
    run_timeout: Duration = timedelta(minutes=30)
    """How long the sensor waits for its last run, before it takes that run for dead and starts another."""
    overdue_after: Duration = timedelta(hours=6)
    """How long after its scheduled time the daily run may still have no success, before Slack is told."""
