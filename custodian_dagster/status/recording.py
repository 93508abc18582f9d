"""Bringing the board and the index up to date as results come in, and making them anew from what is stored."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from custodian_dagster.catalog.own_entities import list_own
from custodian_dagster.catalog.profiles import OwnerNames
from custodian_dagster.catalog.protocol import CatalogReader
from custodian_dagster.detection.causes.folding import open_faults
from custodian_dagster.detection.detector import Detector
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Severity
from custodian_dagster.model.labels import own_prefix
from custodian_dagster.model.looks import Seen
from custodian_dagster.model.times import from_millis, is_ahead
from custodian_dagster.settings import Settings
from custodian_dagster.status.board import Board
from custodian_dagster.status.index import TableIndex, index_path
from custodian_dagster.status.standing import Fault, Stamp, Standing, Update, stamp_of
from custodian_dagster.storage.files import StorageError, file_exists
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.lock import history_lock
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.incidents import ACTIVE, INFO


def record_result(detector: Detector[Any], result: Any, estate: Estate, run: Run) -> None:
    """A dry run counts too: it has measured the same."""
    with _changing(estate, run) as board:
        if not (
            (whole := board.header.whole_runs.get(detector.name)) and whole.is_later_than(stamp_of(result.judgement))
        ):
            scope = run.in_scope(estate) if run.is_scoped else None
            _apply(board, detector, result, estate, run.settings, scope, run.owner_names, is_written=run.write)
            if not run.scope:
                board.header.whole_runs[detector.name] = stamp_of(result.judgement)
        _index(board, estate, run.settings)


def record_causes(estate: Estate, run: Run) -> None:
    """After the run's findings were folded."""
    with _changing(estate, run) as board:
        _follow_causes(board, run.state)


def stored_census(settings: Settings) -> Estate | None:
    # An answer from the index never loads Arrow.
    from custodian_dagster.storage.latest_census import load_latest

    return load_latest(Results(settings.storage_url))


def rebuilt_board(settings: Settings, estate: Estate | None, catalog: CatalogReader | None) -> Board:
    """From the results of a release that kept no board, and from the incidents, which outlive local state."""
    board, estate = Board.empty(settings), estate or Estate((), datetime.now(UTC))
    board.header.checks, names = _checks(), OwnerNames(catalog)
    for detector in all_detectors().values():
        # Running it again is how a damaged result is mended.
        with suppress(StorageError):
            if estate.rows and (result := detector.latest(settings)):
                limit = settings.scope.as_scope()
                scope = limit.select(estate) if limit else None
                # Its proposals may have been ruled on since, with no note of that. Their tags still tell.
                _apply(board, detector, result, estate, settings, scope, names, with_proposals=False)
                board.header.whole_runs[detector.name] = stamp_of(result.judgement)
    if catalog:
        _add_incidents(board, estate, catalog, names)
    _follow_causes(board, StateStore(settings.storage_url))
    return board


@contextmanager
def _changing(estate: Estate, run: Run) -> Iterator[Board]:
    with history_lock(run.settings, "status"):
        board = None
        # Nothing in a damaged board is worth a failed run.
        with suppress(StorageError):
            board = Board.open(run.settings, to_change=True)
        board = board or rebuilt_board(run.settings, estate, run.catalog)
        with closing(board.database):
            board.header.checks = _checks()
            yield board
            board.save()


def _checks() -> tuple[str, ...]:
    return tuple(name for name, detector in all_detectors().items() if detector.looks)


def _apply(
    board: Board,
    detector: Detector[Any],
    result: Any,
    estate: Estate,
    settings: Settings,
    scope: frozenset[str] | None,
    names: OwnerNames,
    *,
    is_written: bool = False,
    with_proposals: bool = True,
) -> None:
    findings = (
        each
        for each in result.judgement.findings
        if each.urn
        and (each.severity is not Severity.INFO or (with_proposals and detector.kind_of(each) == "proposal"))
    )
    looks = detector.looks(result, estate, settings) if detector.looks else ()
    update = Update(result.judgement, findings, looks, estate, scope, names.of, is_written=is_written)
    merged, urns = estate.coverage.merged, None
    if merged and scope is not None:
        # Only these can change, or have left the catalogue since the whole census.
        tables = {*scope, *merged.read_at, *result.judgement.judged, *board.troubled(), *update.tables}
        urns = {member for urn in tables for member in estate.lineage.siblings(urn)}
    before = board.of_detector(detector.name, urns)
    board.replace(detector.name, before, update.applied_to(before))


def _index(board: Board, estate: Estate, settings: Settings) -> None:
    indexed_at = board.header.indexed_at
    is_newer = indexed_at is None or estate.observed_at > indexed_at or is_ahead(indexed_at)
    if not is_newer and file_exists(index_path(settings)):
        return
    if estate.coverage.merged and _took_changes(estate, settings):
        board.header.indexed_at = estate.observed_at
        return
    if not estate.coverage.complete and (earlier := TableIndex.open(settings)):
        with closing(earlier.database):
            estate = earlier.added_to(estate)
    with closing(TableIndex.of(settings, estate).database) as database:
        database.save()
    board.header.indexed_at = estate.observed_at


def _took_changes(estate: Estate, settings: Settings) -> bool:
    with suppress(StorageError):
        if index := TableIndex.open(settings, to_change=True):
            with closing(index.database):
                if index.take_changes(estate):
                    index.database.save()
                    return True
    return False


def _follow_causes(board: Board, state: StateStore) -> None:
    faults, troubled = open_faults(state), board.of_table(board.troubled())
    tables = {fault.key: urn for urn, _, standing in troubled for fault in standing.faults}
    tables.update((key, each.urn) for key, each in {**faults.mended, **faults.sightings}.items())
    roots = {key: tables.get(each.root or "") for key, each in faults.sightings.items()}
    for urn, detector, standing in troubled:
        followed = tuple(replace(each, echo_of=roots.get(each.key, each.echo_of)) for each in standing.faults)
        if followed != standing.faults:
            board.put(detector, {urn: replace(standing, faults=followed)})


def _add_incidents(board: Board, estate: Estate, catalog: CatalogReader, names: OwnerNames) -> None:
    for key, stored in catalog.get(list_own(catalog, "incident").urns, [INFO]).items():
        info = stored.aspects.get(INFO, {})
        detector, status = key.removeprefix(own_prefix("incident")).rpartition(".")[0], info.get("status", {})
        if status.get("state") != ACTIVE or not info.get("entities") or detector not in all_detectors():
            continue
        urn = estate.lineage.primary(info["entities"][0])
        opened = from_millis(status.get("lastUpdated", {}).get("time")) or estate.observed_at
        known = next(
            (each for _, name, each in board.of_table([urn]) if name == detector), Standing(Stamp(None, opened))
        )
        if known.look and known.look.seen is Seen.PASSED and known.stamp.decided_until > opened:
            continue
        severity = Severity.CRITICAL if info.get("priority") == 0 else Severity.WARNING
        owners = names.of(estate.owners(urn))
        step = "Its incident in DataHub has the evidence and the next step."
        fault = Fault(key, "", info.get("title", ""), severity, opened, opened, opened, owners, step, is_incident=True)
        fault = next((replace(each, since=min(each.since, opened)) for each in known.faults if each.key == key), fault)
        others = (each for each in known.faults if each.key != key)
        board.put(detector, {urn: replace(known, faults=(*others, replace(fault, is_written=True)))})
