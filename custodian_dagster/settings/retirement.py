"""Who may retire a table, and with how much notice."""

from datetime import timedelta

from pydantic import Field

from custodian_dagster.model.settings_base import Duration, Names, SettingsGroup


class RetirementSettings(SettingsGroup):
    approvers: Names = ()
    """The DataHub user names that may approve. Empty allows any. Keeping a table is always open to everyone."""
    notice: Duration = timedelta(days=30)
    """The time from an approval to the table's removal date."""
    keep_for: Duration = timedelta(days=180)
    """How long a rejection or a restore spares a table."""
    enough_decisions: int = Field(default=20, ge=10)
    """How many tables must be decided before a threshold or weights are suggested."""
