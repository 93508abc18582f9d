"""Date shards: tables such as `events_20260309` that hold one day or month each of what is really one table."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from custodian_dagster.model.estate import Estate

_DATED = re.compile(r"(?P<stem>.*\D)(?P<year>(?:19|20)\d\d)(?P<gap>[_-]?)(?P<month>\d\d)(?:(?P=gap)(?P<day>\d\d))?")
_DATE_END = re.compile(r"(?:19|20)\d\d[_-]?\d\d(?:[_-]?\d\d)?$")
"""Which rules out most names at a tenth of the cost."""


class DateShard(NamedTuple):
    family: str
    """The name with a pattern in place of the date, such as `shop.events_YYYYMMDD`."""
    start: date


def date_shard(name: str) -> DateShard | None:
    if not (_DATE_END.search(name[-10:]) and (found := _DATED.fullmatch(name))):
        return None
    try:
        start = date(int(found["year"]), int(found["month"]), int(found["day"] or 1))
    except ValueError:
        return None
    return DateShard(found["stem"] + found["gap"].join(["YYYY", "MM", "DD"][: 3 if found["day"] else 2]), start)


def shard_families(estate: Estate, tables: Iterable[str]) -> list[list[str]]:
    """The urns of each family of two or more, newest first. Leave out partitions: their parent is their family."""
    families = defaultdict(list)
    for urn in tables:
        entity = estate.entities[urn]
        if shard := date_shard(entity.name):
            families[entity.platform, entity.env, shard.family].append((shard.start, urn))
    return [[urn for _, urn in sorted(members, reverse=True)] for members in families.values() if len(members) > 1]


def shard_leaders(estate: Estate, tables: Iterable[str], today: date) -> dict[str, str]:
    """For each shard, the newest of its family whose day has come."""
    leaders = {}
    for family in shard_families(estate, tables):
        begun = (urn for urn in family if (shard := date_shard(estate.name(urn))) and shard.start <= today)
        leaders.update(dict.fromkeys(family, next(begun, family[-1])))
    return leaders
