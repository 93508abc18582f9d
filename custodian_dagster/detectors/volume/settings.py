"""The items of `volume:`, and `volume_options:`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from custodian_dagster.model.days_off import Holidays
from custodian_dagster.model.settings_base import Duration, Names, SettingsGroup, TimeZoneName

_Unit = Annotated[
    Literal["seconds", "milliseconds", "microseconds", "nanoseconds", "date_key"],
    BeforeValidator(lambda given: str(given).strip().lower()),
]


class VolumeRule(SettingsGroup):
    """How the rows of each matching table are counted. For a table, the first rule that fits holds."""

    match: Annotated[str, Field(min_length=1)]
    """A glob on the dataset's name, or an urn."""
    enabled: bool = True
    """False leaves these tables uncounted."""
    time_column: str | None = None
    """Says which day a row belongs to. By default freshness's or drift's. With none, the total is followed."""
    timezone: TimeZoneName | None = None
    """Where days begin and end, and the zone of times that carry none."""
    column_timezone: TimeZoneName | None = None
    """The zone of times that carry none, where it is not `timezone`."""
    unit: _Unit | None = None
    """For times kept as numbers. Inferred from their size when not given."""
    format: str | None = None
    """For times kept as text other than ISO 8601: a strptime format such as %d/%m/%Y."""
    partition_column: str | None = None
    """A second time column to bound, so that the engine can skip partitions."""
    key: Names | None = None
    """Columns that tell rows apart. By default those of a dbt test, or the primary key. `[]` for none."""
    by: Names = ()
    """Columns whose values are segments, such as a store. **Their values may appear in findings and alerts.**"""
    delay: Duration | None = None
    """How long after a day's end its rows may still be missing. By default, as its freshness promise allows."""
    holidays: Holidays = ()
    """Days on which any number of rows is right: a country (`DE`), a region, an exchange (`NYSE`) or dates."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.unit and self.format:
            raise ValueError("`unit` is for numbers and `format` for text. Keep one")
        return self


class VolumeOptions(SettingsGroup):
    """What holds for every table whose rows are counted."""

    by_default: bool = True
    """Whether a table with no rule under `volume:` is counted, wherever freshness or drift names its time column."""
    holidays: Holidays = ()
    """Holidays of every table, besides those of its own rule and of its freshness deadline."""
