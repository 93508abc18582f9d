"""When a catalogue that has shrunk is taken for a bad ingestion."""

from pydantic import Field

from custodian_dagster.model.settings_base import SettingsGroup


class CensusSettings(SettingsGroup):
    collapse_share: float = Field(default=0.3, gt=0, le=1)
    """The share of datasets, other assets or lineage, in all or on one platform, whose loss is a collapse."""
    collapse_at_least: int = Field(default=10, ge=1)
    """A loss of fewer than this many is none, whatever its share."""
