"""Promises that the catalogue seems to hold, and that no setting uses yet. They are pointed out, never obeyed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.labels import is_own
from custodian_dagster.model.settings_base import parse_duration

_TELLING = re.compile(r"(?<![a-z])sl[ao](?![a-z])|fresh|cadence|frequency")
_UNIT = re.compile("(minutes|hours|days)$", re.IGNORECASE)


def unused_promise_property(estate: Estate, tables: Iterable[str]) -> tuple[str, int] | None:
    """The likeliest property's name, and how many of these tables carry it."""
    carriers: Counter[str] = Counter()
    readable: set[str] = set()
    for table in tables:
        values = dict(pair for member in estate.table(table) for pair in _telling_properties(estate, member))
        carriers.update(values.keys())
        readable.update(name for name, value in values.items() if name not in readable and _is_length(name, value))
    return next((each for each in carriers.most_common() if each[0] in readable), None)


def _telling_properties(estate: Estate, entity: Entity) -> Iterator[tuple[str, str]]:
    for urn, values in entity.properties.items():
        if values and _is_telling(name := estate.name(urn)) and not is_own(urn):
            yield name, str(values[0])
    yield from (pair for pair in entity.custom_properties.items() if _is_telling(pair[0]))


@lru_cache(maxsize=1024)
def _is_telling(name: str) -> bool:
    return bool(_TELLING.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _is_length(name: str, value: str) -> bool:
    unit = _UNIT.search(name) if re.fullmatch(r"[\d.]+", value.strip()) else None
    try:
        return bool(parse_duration(f"{value} {unit[1]}" if unit else value))
    except ValueError:
        return False
