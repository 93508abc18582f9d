"""Reading one value of a time column, in any of the forms in which tables keep time."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from custodian_dagster.model.time_spec import TimeSpec

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_JULIAN_DAY = 2440587.5
_JULIAN_DAYS = range(2415020, 2500000)
# Anything earlier is a placeholder, such as year 1 or -infinity.
_EARLIEST_YEAR = 1901
# So is a zero that was read as an epoch, in any zone.
_EPOCH_DAYS = ((1969, 12, 31), (1970, 1, 1))
# Below zero, all nines, or a key such as 19000101 or 17530101 from before the earliest year.
_PLACEHOLDER_NUMBER = re.compile(r"-[\d.]+|9+(\.0+)?|(1|1[0-8]\d\d|1900)(0101|123[01])(0{4}|0{6})?(\.0+)?")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True, slots=True)
class NumberEncoding:
    """A way to keep time in a number, and the sizes by which it is recognised."""

    unit: str
    description: str
    low: int
    high: int
    per_second: int = 0
    digits: str = ""
    """The `strptime` format, for a number whose digits spell local time."""

    def number(self, moment: datetime, zone: ZoneInfo) -> int:
        if self.digits:
            return int(local_time(moment, zone).strftime(self.digits))
        return (moment - _EPOCH) // timedelta(microseconds=1) * self.per_second // 10**6


# Epochs are recognised from 1989 on, which keeps them clear of each other and of keys like 20260310.
NUMBER_ENCODINGS = (
    NumberEncoding("date_key", "date keys", 19010101, 99991231, digits="%Y%m%d"),
    NumberEncoding("seconds", "epoch seconds", 6 * 10**8, 10**11, per_second=1),
    NumberEncoding("minute_key", "YYYYMMDDHHMM keys", 19 * 10**10, 3 * 10**11, digits="%Y%m%d%H%M"),
    NumberEncoding("milliseconds", "epoch milliseconds", 6 * 10**11, 18 * 10**12, per_second=10**3),
    NumberEncoding("second_key", "YYYYMMDDHHMMSS keys", 19 * 10**12, 3 * 10**13, digits="%Y%m%d%H%M%S"),
    NumberEncoding("microseconds", "epoch microseconds", 6 * 10**14, 10**17, per_second=10**6),
    NumberEncoding("nanoseconds", "epoch nanoseconds", 6 * 10**17, 2**63 - 1, per_second=10**9),
)


class Reading(NamedTuple):
    start: datetime
    end: datetime
    """The same as `start`, except that a date lasts until the next midnight."""
    day: date | None = None
    is_local: bool = False
    """Whether the value carried no zone of its own."""
    inferred: str = ""


def zone_of(spec: TimeSpec) -> ZoneInfo:
    return ZoneInfo(spec.timezone or "UTC")


def local_time(moment: datetime, zone: ZoneInfo) -> datetime:
    """The latest that the zone's clocks have shown by this moment, which is ahead of them just after they go back."""
    while moment.astimezone(zone).fold:
        moment -= timedelta(seconds=1)
    return moment.astimezone(zone).replace(tzinfo=None)


def partition_around(moment: datetime, grain: str) -> tuple[datetime, datetime]:
    """The start and the end of its `hour`, `day`, `month` or `year`, in UTC."""
    start = moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    if grain == "hour":
        return start, start + timedelta(hours=1)
    start = start.replace(hour=0)
    if grain == "day":
        return start, start + timedelta(days=1)
    start = start.replace(month=1 if grain == "year" else start.month, day=1)
    return start, (start + timedelta(days=366 if grain == "year" else 31)).replace(day=1)


def read_time(value: object, spec: TimeSpec) -> Reading | None:
    """None for a value that is no time, or whose form would have to be guessed."""
    try:
        if isinstance(value, date):
            return _read_native(value, spec)
        if isinstance(value, str):
            return _read_text(value.strip(), spec)
        if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
            return _read_text(str(int(value)), spec) if spec.format else _read_number(value, spec)
    except (ValueError, ArithmeticError):
        pass
    return None


def may_be_a_time(value: object, spec: TimeSpec) -> bool:
    """Whether a value that could not be read might be a real time, and not a placeholder like `n/a` or 0000-00-00."""
    if isinstance(value, date):
        return False
    text = str(value).strip()
    if _PLACEHOLDER_NUMBER.fullmatch(text):
        return False
    if spec.format:
        with suppress(ValueError):
            return not _is_placeholder(datetime.strptime(text, spec.format))  # noqa: DTZ007
    if day := _ISO_DAY.match(text):
        try:
            return not _is_placeholder(date.fromisoformat(day[0]))
        except ValueError:
            return False
    return len(re.findall(r"\d", text.lstrip("-0:/. "))) >= 4


def _is_placeholder(value: date) -> bool:
    return value.year < _EARLIEST_YEAR or (value.year, value.month, value.day) in _EPOCH_DAYS


def _read_native(value: date, spec: TimeSpec) -> Reading | None:
    if _is_placeholder(value):
        return None
    # The last days of the calendar cannot be moved between zones.
    if value.year == date.max.year:
        value = value.replace(month=1)
    if not isinstance(value, datetime):
        start, end = (datetime.combine(value + timedelta(days), time.min, zone_of(spec)) for days in (0, 1))
        return Reading(start.astimezone(UTC), end.astimezone(UTC), day=value, is_local=True)
    moment = (value if value.tzinfo else value.replace(tzinfo=zone_of(spec))).astimezone(UTC)
    return Reading(moment, moment, is_local=value.tzinfo is None)


def _read_text(text: str, spec: TimeSpec) -> Reading | None:
    if spec.format:
        return _read_formatted(text, spec.format, spec)
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return _read_number(Decimal(text), spec)
    if _ISO_DAY.fullmatch(text):
        return _read_native(date.fromisoformat(text), spec)
    if re.match(r"(\d{4}-\d\d-\d\d[T ]|\d{8}T)\d", text, re.IGNORECASE):
        text = re.sub(r" ?([+-]\d\d:?\d\d)( [A-Z]+)?$", r"\1", text.upper())
        return _read_native(datetime.fromisoformat(re.sub(" ?(UTC|GMT)$", "Z", text)), spec)
    return None


def has_time_of_day(time_format: str) -> bool:
    return bool(re.search("%[HIXc]", time_format))


def _read_formatted(text: str, time_format: str, spec: TimeSpec) -> Reading | None:
    parsed = datetime.strptime(text, time_format)  # noqa: DTZ007
    if parsed.tzinfo is None and "%Z" in time_format and re.search("UTC|GMT", text):
        parsed = parsed.replace(tzinfo=UTC)
    return _read_native(parsed if has_time_of_day(time_format) else parsed.date(), spec)


def _read_number(number: int | float | Decimal, spec: TimeSpec) -> Reading | None:
    if spec.unit:
        encoding = next(found for found in NUMBER_ENCODINGS if found.unit == spec.unit)
    elif isinstance(number, float) and int(number) in _JULIAN_DAYS:
        moment = _EPOCH + timedelta(seconds=round((number - _EPOCH_JULIAN_DAY) * 86400))
        return Reading(moment, moment, inferred="Julian days")
    elif sized := [found for found in NUMBER_ENCODINGS if found.low <= number <= found.high]:
        encoding = sized[0]
    else:
        return None
    if encoding.digits:
        reading = _read_formatted(str(int(number)), encoding.digits, spec) if number >= encoding.low else None
    elif number > 0:
        micros = min(int(Decimal(number) * 10**6 / encoding.per_second), 253 * 10**15)
        moment = _EPOCH + timedelta(microseconds=micros)
        # Under a unit that is too fine, every real time falls in 1970.
        reading = Reading(moment, moment) if moment.year > _EPOCH.year else None
    else:
        return None
    return reading and reading._replace(inferred="" if spec.unit else encoding.description)
