"""The estate for a command about a few tables: those as they are now, and the rest as the latest census has it."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from custodian_dagster.catalog.census import CENSUS_ASPECTS, COLUMN_ASPECTS
from custodian_dagster.catalog.opening import describe_catalog
from custodian_dagster.catalog.protocol import CatalogError
from custodian_dagster.detection.incremental import (
    MOST_NEIGHBOURS,
    NeedsWholeCensus,
    checked,
    read_around,
    read_into,
    stored_census,
)
from custodian_dagster.detection.run import Run
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Coverage, Estate, NoSuchEntity, TypeCoverage
from custodian_dagster.model.labels import is_own
from custodian_dagster.model.merging import neighbours
from custodian_dagster.model.urns import decoded, entity_type, short_name
from custodian_dagster.storage.census_tables import having_in_urn

Finder = Callable[[Estate, str], Entity]

_PAGE, _MOST_PAGES = 1000, 6
_MOST_IN_LINEAGE = 2000
_EXCERPT = Coverage({"dataset": TypeCoverage(None, 0, "only the tables that were named were read")})


def look_up(run: Run, names: Sequence[str], *, with_others: bool = False) -> Estate:
    """Reads the named tables and their siblings, in a few requests whatever the size of the estate.

    Of the stored census it loads their namesakes, or `with_others` every entity.
    """
    with suppress(NeedsWholeCensus, CatalogError):
        try:
            estate = stored_census(run, None if with_others else having_in_urn([*map(_last_word, names)]))
        except NeedsWholeCensus:
            estate = read_into(
                Estate((), run.now, _EXCERPT, describe_catalog(run.catalog.info())), run, _listed(run, names)
            )
        estate = _with_named(estate, run, names, Estate.resolve)[0]
        if len(_found(estate, names, Estate.resolve)) == len(names):
            return estate
    # It takes more to say that there is no such table, or that a name is the title of one.
    return look_up_with_lineage(run, names, exact=True)


def look_up_with_lineage(
    run: Run,
    names: Sequence[str],
    *,
    far: bool = False,
    exact: bool = False,
    may_be_empty: bool = False,
    find: Finder = Estate.resolve,
) -> Estate:
    """Also reads their neighbours, or with `far` their whole lineage, and what the change log names since the census.

    Where the log is refused or too long, `exact` takes a whole census. Otherwise a new consumer may be missing.
    """
    with suppress(NeedsWholeCensus):
        estate = stored_census(run)
        if (logged := _logged_since(run, estate)) is None and exact:
            raise NeedsWholeCensus("the change log does not tell what has changed")
        estate, tables = _with_named(read_into(estate, run, logged) if logged else estate, run, names, find)
        if logged is None and len(_found(estate, names, find)) < len(names):
            raise NeedsWholeCensus("the table may be new")
        near = _lineage_of(estate, tables)[:_MOST_IN_LINEAGE] if far else neighbours(estate, tables)[:MOST_NEIGHBOURS]
        return checked(read_around(estate, run, set(near).difference(tables)), run)
    return run.census(may_be_empty=may_be_empty)


def _with_named(estate: Estate, run: Run, names: Sequence[str], find: Finder) -> tuple[Estate, list[str]]:
    """With the urns that were read."""
    read: set[str] = set()
    urns = [name.strip() for name in names if name.strip().startswith("urn:li:")]
    while wanted := {member for urn in (*urns, *_found(estate, names, find)) for member in _twins(estate, urn)} - read:
        estate = read_around(estate, run, wanted)
        read |= wanted
    return estate, sorted(read)


def _found(estate: Estate, names: Sequence[str], find: Finder) -> list[str]:
    urns = []
    for name in names:
        with suppress(NoSuchEntity):
            urns.append(find(estate, name).urn)
    return urns


def _last_word(name: str) -> str:
    """What the urn of every table of that name holds, however it is encoded."""
    plain = decoded(short_name(name.strip()) if name.strip().startswith("urn:li:") else name)
    return "".join(re.findall(r"[A-Za-z0-9_]+", plain)[-1:])


def _twins(estate: Estate, urn: str) -> Iterable[str]:
    entity = estate.entities.get(urn)
    return (*estate.lineage.siblings(urn), *(entity.siblings if entity else ()))


def _listed(run: Run, names: Sequence[str]) -> list[str]:
    """The datasets that a name may mean, from the catalogue's list of urns."""
    ends = tuple(decoded(name).strip().rpartition(":")[2].casefold() for name in names if "urn:li:" not in name)
    urns = run.catalog.list_urns("dataset") if ends else ()
    return [urn for urn in urns if decoded(short_name(urn)).casefold().endswith(ends)]


def _logged_since(run: Run, estate: Estate) -> set[str] | None:
    """The entities that changed since the whole census began. None if that cannot be told in a few requests."""
    offset, urns = estate.log_offset, set[str]()
    with suppress(CatalogError):
        for _ in range(_MOST_PAGES if offset else 0):
            page = run.catalog.changes(offset, limit=_PAGE)
            if not page.events:
                return urns
            offset = page.offset
            for event in page.events:
                kind = entity_type(event.urn)
                is_label = kind == "schemaField" and (event.aspect in COLUMN_ASPECTS or event.change_type == "DELETE")
                if is_label or (kind in CENSUS_ASPECTS and not is_own(event.urn)):
                    urns.add(event.urn)
    return None


def _lineage_of(estate: Estate, tables: Sequence[str]) -> list[str]:
    """Nearest first, each with its newest runs, whose results the change log does not carry."""
    hops = dict.fromkeys(tables, 0) | estate.lineage.downstream(*tables) | estate.lineage.upstream(*tables)
    runs = [each for each in estate.live("dataProcessInstance") if each.parent in hops and not each.run_result]
    runs.sort(key=lambda each: each.created_at or estate.observed_at, reverse=True)
    assets = sorted((urn for urn in hops if entity_type(urn) != "dataProcessInstance"), key=hops.__getitem__)
    unfinished = [
        urn for urn in hops if (each := estate.entities[urn]).type == "dataProcessInstance" and not each.run_result
    ]
    return [*dict.fromkeys([*(each.urn for each in runs[:MOST_NEIGHBOURS]), *unfinished[:MOST_NEIGHBOURS], *assets])]
