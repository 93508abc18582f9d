"""The items of `freshness:`, and `freshness_options:`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from custodian_dagster.model.days_off import Holidays
from custodian_dagster.model.settings_base import Duration, Names, SettingsGroup, TimeZoneName, check_cron

_UNITS = {
    name: unit
    for unit, names in {
        "seconds": ("s", "sec", "second"),
        "milliseconds": ("ms", "millis", "millisecond"),
        "microseconds": ("us", "µs", "micros", "microsecond"),
        "nanoseconds": ("ns", "nanos", "nanosecond"),
        "date_key": ("yyyymmdd", "datekey"),
    }.items()
    for name in (unit, *names)
}
_CLOCKS = {"lastmodified": "last_modified", "last_modified": "last_modified", "data": "column"}
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")


def _as_cron(due: object, weekdays: object) -> str:
    """A time of day and its weekdays as a cron schedule; a cron schedule as it is."""
    if not (time := re.fullmatch(r"(\d{1,2}):(\d\d)(?::00)?", str(due).strip())):
        if weekdays:
            raise ValueError('`weekdays` goes with a time of day such as "07:00". A cron schedule has its own field')
        return check_cron(str(due).strip())
    days = ",".join(map(str, weekdays)) if isinstance(weekdays, list | tuple) else str(weekdays or "*")
    days = re.sub(rf"({'|'.join(_WEEKDAYS)})[a-z]*", r"\1", days.lower().replace(" ", "")).replace("-sun", "-7")
    return check_cron(f"{int(time[2])} {int(time[1])} * * {days}")


class FreshnessRule(SettingsGroup):
    """A promise about some tables, and the clock that it is measured by. Every selector given must fit."""

    match: str | None = None
    """A glob on the dataset's name, or an urn."""
    tag: str | None = None
    """Tables that carry this tag, by name or urn."""
    domain: str | None = None
    """Tables in this domain, by name or urn."""
    upstream_of_model: bool | str = False
    """Tables that feed an ML model: any model, or those that fit this glob or urn."""
    platform: str | None = None
    """Tables on this platform."""

    every: Duration | None = None
    """The greatest age that the newest row may have."""
    due: str | None = None
    """A deadline for new data: a cron schedule, or a time of day."""
    weekdays: Names = ()
    """The days on which a `due` time of day holds, such as `mon-fri`."""
    holidays: Holidays = ()
    """Days with no deadline: a country (`DE`), a region (`DE-BY`), an exchange (`NYSE`) or dates."""
    within: Duration | None = None
    """How long before a deadline the newest row may be dated and still meet it."""
    timezone: TimeZoneName | None = None
    """The zone of the deadline, and of values that carry none. UTC is assumed without it."""

    column: str | None = None
    """The column that holds each row's time."""
    clock: Literal["column", "operation", "last_modified"] = "column"
    """`operation` and `last_modified` take the catalogue's record of the last write, which is the weaker clock."""
    column_timezone: TimeZoneName | None = None
    """The zone of the column's values, where it is not the deadline's."""
    unit: Literal["seconds", "milliseconds", "microseconds", "nanoseconds", "date_key"] | None = None
    """What a number in the column counts. Inferred from its size without it."""
    format: str | None = None
    """The `strptime` format of text that is not ISO 8601, such as `%m/%d/%Y`."""
    lookback: Duration | None = None
    """Read no rows older than this, so that the engine can skip partitions."""
    partition_column: str | None = None
    """The column that `lookback` bounds, where it is not `column`."""
    where: str | None = None
    """A SQL condition on the table's own columns. Only rows that meet it count."""

    @model_validator(mode="before")
    @classmethod
    def _deadline_as_cron(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("due") is not None:
            return {**given, "due": _as_cron(given["due"], given.get("weekdays")), "weekdays": ()}
        return given

    @field_validator("clock", mode="before")
    @classmethod
    def _clock_name(cls, given: object) -> object:
        name = str(given).strip().lower()
        if name.replace("_", "") == "lastobserved":
            raise ValueError(
                "lastObserved says when the catalogue last looked, not how old the data is. "
                "Name a `column`, or use `operation` or `last_modified`"
            )
        return _CLOCKS.get(name, name)

    @field_validator("upstream_of_model", mode="before")
    @classmethod
    def _yes_or_no(cls, given: object) -> object:
        return {"yes": True, "true": True, "no": False, "false": False}.get(str(given).lower(), given)

    @field_validator("unit", mode="before")
    @classmethod
    def _unit_name(cls, given: object) -> object:
        return _UNITS.get(str(given).strip().lower(), given)

    @field_validator("format")
    @classmethod
    def _usable_format(cls, given: str | None) -> str | None:
        if given is None:
            return None
        sample = datetime(2001, 2, 3, 4, 5, 6, tzinfo=UTC)
        try:
            usable = datetime.strptime(sample.strftime(given), given).date() == sample.date()  # noqa: DTZ007
        except (ValueError, re.error):
            usable = False
        if not usable:
            raise ValueError(f"{given!r} is not a strptime format with a year, month and day, such as %m/%d/%Y %H:%M")
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.match or self.tag or self.domain or self.upstream_of_model or self.platform):
            raise ValueError("say which tables the rule is for, with `match`, `tag`, `domain` or `upstream_of_model`")
        if self.every and self.due:
            raise ValueError("a rule promises either an age (`every`) or a deadline (`due`). Keep one")
        if not self.due and (stray := [key for key in ("weekdays", "holidays", "within") if getattr(self, key)]):
            raise ValueError(f"`{stray[0]}` belongs to a deadline. Add `due`, or remove it")
        if self.clock != "column" and self.column:
            raise ValueError(f"`column` and `clock: {self.clock}` name two clocks. Keep one")
        if self.unit and self.format:
            raise ValueError("`unit` is for numbers and `format` for text. Keep one")
        if self.partition_column and not self.lookback:
            raise ValueError("`partition_column` is what `lookback` bounds. Add `lookback`, or remove it")
        if self.lookback and self.every and self.lookback < self.every:
            raise ValueError("`lookback` is shorter than `every`, so it would hide rows that keep the promise")
        return self

    @property
    def exempts(self) -> bool:
        """Whether the rule only selects tables, and so keeps every later declaration from them."""
        selectors = {"match", "tag", "domain", "upstream_of_model", "platform"}
        return not self.model_dump(exclude_defaults=True).keys() - selectors

    @property
    def target(self) -> str:
        """What the rule selects, as reports name it."""
        model = "an ML model" if self.upstream_of_model is True else self.upstream_of_model
        selectors = {"tag": self.tag, "domain": self.domain, "upstream of": model, "platform": self.platform}
        return self.match or ", ".join(f"{name} {value}" for name, value in selectors.items() if value)


class FreshnessOptions(SettingsGroup):
    """What holds for every freshness rule."""

    promise_property: Names = ()
    """The structured or custom properties that hold a table's promise, such as `Daily` or `6h`."""
    promise_words: dict[str, Duration] = Field(default_factory=dict)
    """What other words in that property mean, such as `{Real-time: 15m}`."""
    column_property: Names = ()
    """The structured or custom properties that name a table's time column."""
    dbt: bool = True
    """Whether dbt's `freshness` and `loaded_at_field` count as declarations."""
    timezone: TimeZoneName | None = None
    """The zone for declarations that name none. UTC is assumed without it."""
    skew: Duration = timedelta(minutes=5)
    """How far ahead of our clock a row may be dated before it counts as a future row."""
    schedule: str | None = "0 * * * *"
    """When freshness is measured between daily runs, as a cron schedule. `off` for never."""

    @field_validator("schedule", mode="before")
    @classmethod
    def _schedule(cls, given: object) -> object:
        text = str(given).strip().lower()
        if text in ("false", "off", "never", "none"):
            return None
        return check_cron({"hourly": "0 * * * *", "true": "0 * * * *"}.get(text, text))
