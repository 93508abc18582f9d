"""Investigations, and drafted descriptions."""

from datetime import timedelta

from pydantic import Field

from custodian_dagster.model.settings_base import Duration, SettingsGroup


class InvestigationSettings(SettingsGroup):
    window: Duration = timedelta(days=30)
    """How far back a change counts as recent. Older evidence weighs less."""
    on_critical_incident: bool = False
    """Investigate each new critical incident, and close the investigation when the incident is resolved."""
    check_every: Duration = timedelta(minutes=5)
    """How often to look for such incidents."""
    starts_per_check: int = Field(3, ge=1)
    """How many investigations one look may start. The rest wait for the next."""
