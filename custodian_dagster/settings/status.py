"""The settings under `status:`."""

from datetime import timedelta

from custodian_dagster.model.settings_base import Duration, SettingsGroup


class StatusSettings(SettingsGroup):
    max_age: Duration = timedelta(hours=36)
    """How long a clean measurement keeps a table `OK`. Set it above the time between two runs."""
