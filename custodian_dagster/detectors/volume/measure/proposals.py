"""Proposing keys and segments for the most depended-on tables, as text for a person to review."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from custodian_dagster.catalog.protocol import CatalogReader
from custodian_dagster.detection.names import NameIndex
from custodian_dagster.detection.proposing import comment, flow, pattern_for, waits_for_dbt
from custodian_dagster.detectors.volume.measure.counting import Probe, count_shard, plan_shards
from custodian_dagster.detectors.volume.measure.monitors import read_monitors, with_known_keys
from custodian_dagster.detectors.volume.model.counts import Counts, Uncounted
from custodian_dagster.detectors.volume.model.monitors import Monitor, Query
from custodian_dagster.detectors.volume.rules.proposals import (
    VolumeProposal,
    is_key,
    is_segment,
    likely_keys,
    likely_segments,
    of_column,
    replayed,
)
from custodian_dagster.model.estate import Estate
from custodian_dagster.settings import Settings
from custodian_dagster.warehouse.concurrency import SHARDS_AT_ONCE
from custodian_dagster.warehouse.locate import Located, locate_tables
from custodian_dagster.warehouse.tables import ColumnKind, Table

_HEADER = """
# Rows are counted wherever a time column is known. A `key` finds a load that ran twice, and `by` a missing segment.
# The values of a column in `by` may appear in alerts. See docs/volume.md.
volume:"""
_SEGMENT_KINDS = (ColumnKind.TEXT, ColumnKind.INTEGER, ColumnKind.DECIMAL, ColumnKind.OTHER)
_STREAMED_WITHIN = timedelta(hours=2)


def propose_volume(
    estate: Estate,
    scope: frozenset[str],
    settings: Settings,
    catalog: CatalogReader,
    as_of: datetime,
    choose: Callable[[list[str]], list[str]],
) -> list[VolumeProposal]:
    """`choose` picks the tables that matter most. One with no time column is proposed if it is a source with a key."""
    names, lineage = NameIndex(estate), estate.lineage
    ruled = {lineage.primary(entity.urn) for rule in settings.volume for entity in names.matching(rule.match)}
    platforms = {warehouse.platform for warehouse in settings.warehouses}
    tables = [
        urn
        for urn in sorted(set(map(lineage.primary, scope)) - ruled)
        if platforms and estate.entities[urn].platform in (*platforms, "dbt")
        if not any(member.deprecation for member in estate.table(urn))
    ]
    by_default = settings.volume_options.model_copy(update={"by_default": True})
    timed = read_monitors(estate, settings.model_copy(update={"volume_options": by_default})).by_table
    sources = [urn for urn in tables if urn not in timed and lineage.consumers(urn) and not lineage.producers(urn)]
    monitors = {urn: timed[urn] for urn in choose([urn for urn in tables if urn in timed])}
    monitors = with_known_keys(monitors | {urn: Monitor(urn, Query()) for urn in choose(sources)}, estate, catalog)
    places = locate_tables([estate.entities[urn] for urn in monitors], estate, settings.warehouses)
    located = {urn: place for urn, place in places.items() if isinstance(place, Located) and place.table.columns}
    queries = {urn: _trials(monitors[urn].query, place.table) for urn, place in located.items()}
    probes = [
        (place.warehouse, Probe(f"{urn} {number}", place.table, query))
        for urn, place in located.items()
        for number, query in enumerate(queries[urn])
    ]
    with ThreadPoolExecutor(SHARDS_AT_ONCE) as pool:
        outcomes = {
            key: found for each in pool.map(count_shard, plan_shards(probes, as_of)) for key, found in each.items()
        }
    proposals = (
        _proposal(
            pattern_for(urn, estate, names),
            monitors[urn],
            [(query, outcomes[f"{urn} {number}"]) for number, query in enumerate(tried)],
            None if waits_for_dbt(urn, estate) else as_of - _STREAMED_WITHIN,
        )
        for urn, tried in queries.items()
    )
    return list(filter(None, proposals))


def _trials(query: Query, table: Table) -> list[Query]:
    """One for each key that is tried. The first also counts the likely segments."""
    keys = [query.key] if query.key else [(name,) for name in likely_keys(table.name, [c.name for c in table.columns])]
    plain = [column.name for column in table.columns if column.kind in _SEGMENT_KINDS]
    by = likely_segments(plain, [key[0] for key in keys if len(key) == 1 and query.key]) if query.time_column else []
    first, *rest = keys or [()]
    return [replace(query, key=first, by=tuple(by)), *(replace(query, key=key) for key in rest)]


def _proposal(
    match: str, monitor: Monitor, trials: Sequence[tuple[Query, Counts | Uncounted]], streamed_since: datetime | None
) -> VolumeProposal | None:
    """A row after `streamed_since` shows that rows come all the time. None where nothing would show that."""
    first, counts = trials[0]
    if isinstance(counts, Uncounted) or (first.time_column and not counts.newest):
        return None
    is_unique = partial(is_key, is_whole_table=not first.time_column)
    keyed = ((query.key, found) for query, found in trials if isinstance(found, Counts) and is_unique(found))
    key, with_key = (first.key, counts) if monitor.query.key else next(keyed, ((), replace(counts, repeats=())))
    proposal = VolumeProposal(monitor.table, match, first.time_column, "a total has no history to replay", key)
    if not first.time_column:
        return proposal if key and is_unique(with_key) else None
    counts = replace(counts, repeats=with_key.repeats)
    by = next((column for column in first.by if is_segment(monitor, of_column(counts, column))), "")
    is_streamed = streamed_since and counts.newest and counts.newest > streamed_since
    proposal = replace(proposal, by=(by,) if by else ())
    return replayed(proposal, monitor, of_column(counts, by), comes_in_batches=not is_streamed)


def render_volume(proposals: Sequence[VolumeProposal]) -> str:
    """The `volume:` part of a settings file."""
    lines = [_HEADER] if proposals else []
    for proposal in proposals:
        seen = f"Counted by {proposal.time_column}. Would have fired: {proposal.fired}."
        notes = [seen if proposal.time_column else "It has no time column, so its total is followed.", *proposal.notes]
        lines += ["", *(f"  # {comment(note)}" for note in notes), f"  - {flow(proposal.rule)}"]
    return "".join(f"{line}\n" for line in lines)
