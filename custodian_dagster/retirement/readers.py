"""The estate for an approval: the latest census, once nothing that could need the tables can be missing from it."""

from collections.abc import Sequence
from contextlib import suppress

from custodian_dagster.catalog.census import CENSUS_ASPECTS
from custodian_dagster.catalog.facts_lineage import EDGE_FIELDS
from custodian_dagster.catalog.protocol import CatalogError, UnknownEntityType
from custodian_dagster.detection.incremental import NeedsWholeCensus, mergeable_header, read_around
from custodian_dagster.detection.looking_up import look_up_with_lineage
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.sweep.model.evidence import WarehouseFacts
from custodian_dagster.detectors.sweep.rules.consumers import Consumers
from custodian_dagster.detectors.sweep.rules.families import all_families, with_kin
from custodian_dagster.model.estate import Estate, NoSuchEntity
from custodian_dagster.storage.layout import Results

_READERS = [kind for kind, aspects in CENSUS_ASPECTS.items() if kind == "query" or EDGE_FIELDS.keys() & aspects]


def with_every_reader(run: Run, names: Sequence[str]) -> Estate:
    """The change log names each new consumer, and the catalogue's counts check it. In any doubt, a whole census."""
    with suppress(NeedsWholeCensus, CatalogError):
        mergeable_header(Results(run.settings.storage_url), run.now)
        # Before the log is read, so that it holds all that is counted.
        counts = {kind: _count(run, kind) for kind in _READERS}
        estate = look_up_with_lineage(run, names, exact=True)
        # A census that was taken just now has no offset.
        if estate.log_offset is None:
            return estate
        if all(count <= estate.coverage.entities[kind].read for kind, count in counts.items()):
            return read_around(estate, run, _unlogged(estate, run, names))
    return run.census()


def _count(run: Run, kind: str) -> int:
    try:
        return run.catalog.count(kind)
    except UnknownEntityType:
        return 0


def _unlogged(estate: Estate, run: Run, names: Sequence[str]) -> set[str]:
    """The tables, runs and queries whose use bears on the verdicts. Use is not in the change log."""
    lineage, named = estate.lineage, set[str]()
    for name in names:
        with suppress(NoSuchEntity):
            if (entity := estate.resolve(name)).type == "dataset":
                named.add(lineage.primary(entity.urn))
    kin = sorted(with_kin(named, all_families(estate, WarehouseFacts())))
    consumers = Consumers(estate, run.now - run.settings.sweep.read_window, kin)
    members = {member for tables, _ in consumers.groups for table in tables for member in lineage.siblings(table)}
    members.update(consumers.case_twins(members), *map(lineage.former_siblings, members))
    queries = (each.urn for each in estate.live("query") if not members.isdisjoint(each.related))
    return members.union(queries, *map(lineage.recorded_consumers, members))
