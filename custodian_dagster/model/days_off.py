"""Holidays, as the settings name them: a country, a region, an exchange or dates."""

from collections.abc import Container, Iterable
from datetime import date
from functools import cache
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator


@cache
def holiday_calendar(code: str) -> Container[date]:
    """The days off of a country (`DE`), a region (`DE-BY`) or an exchange (`NYSE`)."""
    import holidays

    country, _, region = code.replace("_", "-").partition("-")
    try:
        # The library serves an exchange's calendar under the same call.
        return holidays.country_holidays(country, subdiv=region or None)
    except (NotImplementedError, TypeError):
        raise ValueError(
            f"unknown holiday calendar {code!r}. Use a country (DE), a region (DE-BY), an exchange (NYSE) or dates"
        ) from None


def is_holiday(day: date, holidays: Iterable[str]) -> bool:
    return any(entry == day.isoformat() if entry[0].isdigit() else day in holiday_calendar(entry) for entry in holidays)


def _holiday_list(given: object) -> object:
    return [str(item) for item in (given if isinstance(given, list | tuple) else [given])]


def _check_holiday(entry: str) -> str:
    if entry[:1].isdigit():
        try:
            return date.fromisoformat(entry).isoformat()
        except ValueError:
            raise ValueError(f"{entry!r} is not a date. Write it as 2026-04-03") from None
    holiday_calendar(entry.upper())
    return entry.upper()


Holidays = Annotated[
    tuple[str, ...],
    BeforeValidator(_holiday_list, json_schema_input_type=str | list[str]),
    AfterValidator(lambda given: tuple(_check_holiday(entry.strip()) for entry in given)),
]
