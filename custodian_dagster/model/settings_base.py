"""Building blocks for every section of the settings."""

import re
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

_UNIT_SECONDS = {
    name: seconds
    for names, seconds in {
        ("s", "sec", "secs", "second", "seconds"): 1,
        ("m", "min", "mins", "minute", "minutes"): 60,
        ("h", "hr", "hrs", "hour", "hours"): 3600,
        ("d", "day", "days"): 86400,
        ("w", "wk", "week", "weeks"): 7 * 86400,
        ("month", "months"): 31 * 86400,
        ("y", "year", "years"): 366 * 86400,
    }.items()
    for name in names
}
# A calendar word stands for its longest instance, so that a punctual monthly load is never late.
_CADENCE_WORDS = {
    "hourly": "1h",
    "daily": "1d",
    "nightly": "1d",
    "weekly": "1w",
    "fortnightly": "2w",
    "monthly": "31d",
    "quarterly": "92d",
    "yearly": "366d",
    "annually": "366d",
}
_TERM = r"(\d+(?:\.\d+)?)\s*([a-z]+)[\s,]*"
_LONGEST = timedelta(days=36600)


def parse_duration(value: object, *, is_long: bool = False) -> timedelta:
    """Reads `24h`, `24 hours`, `1h 30m`, `every 2 days` or `daily`. A bare number is refused: it has no unit."""
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower().removeprefix("every ").strip()
    text = _CADENCE_WORDS.get(text, f"1 {text}" if text in _UNIT_SECONDS else text)
    terms = re.findall(_TERM, text) if len(text) < 100 and re.fullmatch(f"(?:{_TERM})+", text) else []
    if not terms or any(unit not in _UNIT_SECONDS for _, unit in terms):
        raise ValueError(f"{value!r} is not a length of time. Write it with a unit, such as 90m, 24h, 7 days or daily")
    units = {_UNIT_SECONDS[unit] for _, unit in terms}
    short = re.search(r"(?<![A-Za-z])[Mm](?![A-Za-z])", str(value))
    # Beside hours or seconds it can only be minutes.
    if short and (is_long or short.group() == "M") and units.isdisjoint((1, 3600)):
        raise ValueError(f"{value!r} is ambiguous. Write the unit out, as `minutes` or `months`")
    seconds = sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in terms)
    if not 0 < seconds <= _LONGEST.total_seconds():
        raise ValueError(f"{value!r} is out of range. Give a length of time above zero and up to 100 years")
    return timedelta(seconds=seconds)


@cache
def _zones_by_folded_name() -> dict[str, str]:
    return {zone.casefold(): zone for zone in available_timezones()}


def check_timezone(name: str) -> str:
    """The IANA spelling of a zone's name."""
    zones, folded = _zones_by_folded_name(), name.strip().casefold().replace(" ", "_")
    if folded in zones:
        return zones[folded]
    near = [key for key in zones if key.endswith(f"/{folded}")] or get_close_matches(folded, zones, n=1)
    hint = f"Did you mean {zones[near[0]]}?" if near else "Use an IANA name such as Europe/Berlin"
    raise ValueError(f"unknown time zone {name!r}. {hint}")


def settings_folder(info: ValidationInfo) -> Path:
    """The folder that relative paths start from: the settings file's, else the working folder."""
    return Path((info.context or {}).get("folder") or Path.cwd())


def _anchored(path: Path, info: ValidationInfo) -> Path:
    return settings_folder(info) / path.expanduser()


def _listed(value: object) -> object:
    return (value,) if isinstance(value, str) else value


Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": "string", "examples": ["24h", "7 days", "daily"]}),
]
TimeZoneName = Annotated[str, AfterValidator(check_timezone)]
FilePath = Annotated[Path, AfterValidator(_anchored)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
"""A list of strings, for which one string may stand."""


class SettingsGroup(BaseModel):
    """A frozen group of settings that refuses a key it does not know and names the nearest valid one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        populate_by_name=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        coerce_numbers_to_str=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        known: dict[str, Any] = {}
        for key, value in given.items():
            name = str(key).strip().lower().replace("-", "_")
            if name not in valid and name not in cls.model_fields:
                near = get_close_matches(name, valid, n=1)
                hint = f"Did you mean {near[0]!r}?" if near else f"The valid ones are: {', '.join(valid)}"
                raise ValueError(f"unknown setting {str(key)!r}. {hint}")
            if name in known:
                raise ValueError(f"{name!r} is given twice. Keep one")
            # A key left empty in YAML means the default.
            if value is not None:
                known[name] = value
        return known


def check_cron(text: str) -> str:
    try:
        if len(text.split()) != 5:
            raise CronSimError("it needs five fields")
        next(CronSim(text, datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(
            f"{text!r} is not a cron schedule ({str(error).lower() or 'it never fires'}). "
            'Write it as "0 7 * * 1-5" for 07:00 on weekdays'
        ) from None
    return text
