"""Bringing the latest census up to date by reading only what changed."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from custodian_dagster.catalog.opening import describe_catalog
from custodian_dagster.catalog.protocol import CatalogError
from custodian_dagster.catalog.rereading import fields_of, read_entities, row_urns
from custodian_dagster.dbt.references import with_group_owners
from custodian_dagster.detection.last_good import Comparison
from custodian_dagster.detection.recent_decisions import decisions_since
from custodian_dagster.detection.run import Run
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.errors import CustodianError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.merging import merged, named_by, neighbours
from custodian_dagster.model.times import is_ahead
from custodian_dagster.storage.census_tables import RowFilter
from custodian_dagster.storage.files import StorageError
from custodian_dagster.storage.latest_census import CensusHeader, census_header, load_latest, save_census
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.lock import history_lock

# Usage and queries are not in the change log, so only a whole census renews them.
_OLDEST = timedelta(days=2)
# One request's worth. The others are judged as they are stored, since a change to them would be in the log.
MOST_NEIGHBOURS = 200


class NeedsWholeCensus(CustodianError):
    """Says why changes cannot be merged."""


def mergeable_header(results: Results, now: datetime) -> CensusHeader:
    """Of the last whole census. Raises `NeedsWholeCensus` unless changes can be merged into it."""
    header = census_header(results.latest(Results.CENSUS))
    if header is None or header.log_offset is None:
        raise NeedsWholeCensus("there is no census to merge into")
    if not header.coverage.complete:
        raise NeedsWholeCensus("the last census was partial or had collapsed")
    if now - header.observed_at > _OLDEST or is_ahead(header.observed_at, now):
        raise NeedsWholeCensus(f"the last whole census is not of the last {_OLDEST.days} days")
    return header


def stored_census(run: Run, only: RowFilter | None = None) -> Estate:
    """The latest census, or `only` some of its rows, if changes can be merged into it."""
    results = Results(run.settings.storage_url)
    if mergeable_header(results, run.now).source != describe_catalog(run.catalog.info()):
        raise NeedsWholeCensus("the last census is of another catalogue or version")
    try:
        if census := load_latest(results, only=only):
            return census
    except StorageError as error:
        raise NeedsWholeCensus(str(error)) from None
    raise NeedsWholeCensus("there is no census to merge into")


def read_into(census: Estate, run: Run, urns: Collection[str]) -> Estate:
    """The census with these entities as they are now."""
    wanted, fields = row_urns(urns), fields_of(census, urns)
    try:
        rows = read_entities(run.catalog, wanted, fields, run.read_usage)
    except CatalogError as error:
        raise NeedsWholeCensus(f"a changed entity could not be read. {error}") from None
    fresh = with_group_owners(Estate(tuple(rows), run.now), run.settings.dbt.manifest_path)
    # The columns of a table that is not there are noted as read, so that they are found again if it comes.
    stray = fields.difference(*(row.labelled_fields for row in rows))
    return merged(census, fresh.rows, dict.fromkeys(sorted(wanted | stray), run.now), run.now)


def read_around(census: Estate, run: Run, urns: Collection[str]) -> Estate:
    """The same, for entities that are not expected to have changed. Where none has, the lineage is not built again."""
    after = read_into(census, run, urns) if urns else census
    before, now = census.entities, after.entities
    if all(_shape(before.get(urn)) == _shape(now.get(urn)) for urn in urns):
        vars(after)["lineage"] = census.lineage
    return after


def _shape(entity: Entity | None) -> object:
    """All that `Lineage` uses of an entity."""
    return entity and (entity.removed, entity.siblings, entity.upstreams, entity.downstreams, entity.instance)


def checked(census: Estate, run: Run) -> Estate:
    """Only a whole census may report a gap or a collapse, since it becomes the day's."""
    if gap := run.records.gap:
        raise NeedsWholeCensus(gap)
    coverage = Comparison(census, run.catalog, run.state, run.settings.census).checked().coverage
    if coverage.losses:
        raise NeedsWholeCensus(f"the catalogue may have collapsed: {coverage.losses[0]}")
    return census.with_coverage(coverage)


def merge_changes(run: Run, changed: Collection[str], idle: Collection[str] = ()) -> Estate:
    """Updates `latest_census`. What is `idle` changed too, and affects no verdict. Raises `NeedsWholeCensus`."""
    with history_lock(run.settings, "census"):
        before = stored_census(run)
        decided = [urn for each in decisions_since(run.state, before.observed_at) for urn in each.urns]
        read = {*changed, *idle, *decided}
        tables = sorted(row_urns(changed))
        former = [other for urn in tables if urn in before.entities for other in named_by(before.entities[urn])]
        after = read_into(before, run, read)
        near = dict.fromkeys(
            [*neighbours(after, tables), *(one for urn in former for one in after.lineage.siblings(urn))]
        )
        after = checked(read_around(after, run, [urn for urn in near if urn not in read][:MOST_NEIGHBOURS]), run)
        assert after.coverage.merged
        note = replace(after.coverage.merged, affected=frozenset([*tables, *near]))
        after = after.with_coverage(replace(after.coverage, merged=note))
        save_census(Results(run.settings.storage_url).changes, after)
    return after
