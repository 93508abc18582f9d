"""Carrying out a plan, under the writer's lock, and proving it."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby

from custodian_dagster.catalog.protocol import Catalog, CatalogError, CatalogUnreachable, Write
from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.model.findings import Findings, Record
from custodian_dagster.model.labels import SOURCE
from custodian_dagster.model.text import counted
from custodian_dagster.model.urns import entity_type
from custodian_dagster.model.writes import Action, Change, Outcome, Plan, Receipt, Receipts, Stage
from custodian_dagster.settings import Settings
from custodian_dagster.storage.files import location
from custodian_dagster.storage.lock import writer_lock
from custodian_dagster.storage.results import save_result
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.attached_labels import remember_attached
from custodian_dagster.writeback.entries import patch_write
from custodian_dagster.writeback.marks import PLATFORM_INFO
from custodian_dagster.writeback.plan import GENERATION_KEY, plan_writes
from custodian_dagster.writeback.readback import UNREAD, Reading, read_back
from custodian_dagster.writeback.watermarks import advance

INDEX_WAIT_SECONDS = 15.0
_NOT_SENT = "not sent, since it needs a write that failed:"
_NAME_IS_TAKEN = "collides with"
_BATCH = 1000
# Enough to find a few refused writes among thousands, and few enough not to hammer a server that refuses all.
_MAX_SPLITS = 60


def preview(plan: Plan) -> Receipts:
    """What a dry run shows."""
    rows = tuple(_receipt(change, Outcome.PLANNED) for change in plan.rows)
    return Receipts(rows, written=False, incidents=plan.incidents, notices=plan.notices)


def write_findings(
    findings: Findings, catalog: Catalog, state: StateStore, settings: Settings, plan: Plan | None = None
) -> Receipts:
    """Applies the plan, or a new one if someone has written since it was made."""
    with writer_lock(settings):
        if plan is None or plan.generation != state.read(GENERATION_KEY):
            plan = plan_writes(findings, catalog, state, settings.daily_limits, datetime.now(UTC))
        # Before the watermarks, whose absence is what shows that this knowledge was lost.
        _note_additions(plan, state)
        for judgement in findings.judgements:
            if judgement.detector in plan.detectors:
                advance(state, judgement.detector, judgement.started_at or findings.started_at, judgement.as_of)
        return apply_plan(plan, catalog, state, settings)


def apply_plan(plan: Plan, catalog: Catalog, state: StateStore, settings: Settings) -> Receipts:
    """Every write to the catalogue goes through here. A failed write is a receipt, not an exception."""
    now = datetime.now(UTC)
    with writer_lock(settings):
        state.write(GENERATION_KEY, uuid.uuid4().hex)
        _note_additions(plan, state)
        book, sender = RecordBook(catalog, state), _Sender(catalog)
        book.keep_locally(Record(each.kind, each.key, each.data) for each in plan.local_records if not each.needs)
        readings = _send_in_order(plan.rows, sender, catalog, now)
        failed = {
            change.urn for change, reading in zip(plan.rows, readings, strict=True) if reading[0] is Outcome.FAILED
        }
        late = (each for each in plan.local_records if each.needs and failed.isdisjoint(each.needs))
        book.keep_locally(Record(each.kind, each.key, each.data) for each in late)
        remember_attached(state, _known_absent(plan.rows, readings))
    rows, put_off, unnamed = [], 0, []
    for change, (outcome, problem) in zip(plan.rows, readings, strict=True):
        # Bookkeeping for a write that failed is no second failure.
        if change.stage is Stage.BOOKKEEPING and problem.startswith(_NOT_SENT):
            put_off += 1
            continue
        # The readback decides: a write that was retried can be refused because its first try landed.
        if outcome is not Outcome.VERIFIED and (error := sender.errors.get((change.urn, change.aspect))):
            outcome, problem = Outcome.FAILED, error
        if change.aspect == PLATFORM_INFO and outcome is Outcome.FAILED:
            unnamed.append(f"DataHub shows Custodian by its id, which does no harm. {problem}")
            continue
        rows.append(_receipt(change, outcome, problem))
    waiting = [f"The next run makes up for {counted(put_off, 'bookkeeping write')} that a failed write held back."]
    notices = (*plan.notices, *unnamed, *(waiting if put_off else ()))
    receipts = Receipts(tuple(rows), written=True, incidents=plan.incidents, notices=notices)
    if rows:
        # A day's partition is overwritten by each run, so the trail of writes is kept beside it.
        save_result(location(settings.storage_url) / "receipts" / f"{now:%Y-%m-%dT%H-%M-%S-%f}.parquet", receipts)
    return receipts


def _note_additions(plan: Plan, state: StateStore) -> None:
    remember_attached(state, (change for change in plan.rows if change.action is Action.ADD), plan.attached)


def _known_absent(changes: Sequence[Change], readings: Sequence[Reading]) -> Iterator[Change]:
    """As removals, the entries that the readback did not find."""
    for change, (outcome, problem) in zip(changes, readings, strict=True):
        is_lost = change.action is Action.ADD and outcome is Outcome.FAILED and not problem.startswith(UNREAD)
        if is_lost or (change.action is Action.REMOVE and outcome is Outcome.VERIFIED):
            yield replace(change, action=Action.REMOVE)


def _send_in_order(changes: Sequence[Change], sender: "_Sender", catalog: Catalog, now: datetime) -> list[Reading]:
    """A reading for each change. What a later stage needs is read back before that stage is sent."""
    readings: dict[int, Reading] = {}

    def read(indexes: Iterable[int], wait_seconds: float) -> None:
        unread = [index for index in indexes if index not in readings]
        readings.update(zip(unread, read_back(catalog, [changes[i] for i in unread], wait_seconds), strict=True))

    for _, group in groupby(range(len(changes)), key=lambda index: changes[index].stage):
        stage = list(group)
        needed = {urn for index in stage for urn in changes[index].needs}
        read((index for index in range(stage[0]) if changes[index].urn in needed), 0)
        failed = {changes[i].urn: changes[i].name for i, (outcome, _) in readings.items() if outcome is Outcome.FAILED}
        for index in stage:
            if missing := next((urn for urn in changes[index].needs if urn in failed), None):
                readings[index] = (Outcome.FAILED, f"{_NOT_SENT} {failed[missing]}")
        sender.send_stage(_writes([changes[index] for index in stage if index not in readings], now))
    read(range(len(changes)), 0 if sender.errors.keys() - {(SOURCE, PLATFORM_INFO)} else INDEX_WAIT_SECONDS)
    return [readings[index] for index in range(len(changes))]


def _receipt(change: Change, outcome: Outcome, problem: str = "") -> Receipt:
    return Receipt(change.urn, change.name, change.aspect, change.summary, outcome, problem, change.detector)


def _writes(changes: Sequence[Change], now: datetime) -> list[Write]:
    writes, patches = [], defaultdict(list)
    for change in changes:
        if change.action in (Action.ADD, Action.REMOVE):
            patches[change.urn, change.aspect].append(change)
        else:
            writes.append(Write(change.urn, change.aspect, change.value, if_version=change.if_version))
    return writes + [patch_write(group, now) for group in patches.values()]


def _versioned(write: Write) -> Write:
    """The index keeps the field of a hard-deleted property, and gives one with a version a new field."""
    if write.aspect != "propertyDefinition" or "version" in write.value:
        return write
    return replace(write, value={**write.value, "version": f"{datetime.now(UTC):%Y%m%d%H%M%S}"})


class _Sender:
    """One refused write undoes its whole request, so a refused batch is halved until the others get through."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._splits = 0
        self._outage: str | None = None
        self.errors: dict[tuple[str, str], str] = {}

    def send_stage(self, writes: list[Write]) -> None:
        by_route = defaultdict(list)
        for write in writes:
            by_route[entity_type(write.urn), write.patch].append(write)
        for group in by_route.values():
            for start in range(0, len(group), _BATCH):
                self._send(group[start : start + _BATCH])

    def _send(self, writes: list[Write]) -> None:
        problem = self._outage
        try:
            if problem is None:
                self._catalog.write(writes)
                return
        except CatalogUnreachable as error:
            problem = self._outage = str(error)
        except CatalogError as error:
            problem = str(error)
            if _NAME_IS_TAKEN in problem and (versioned := list(map(_versioned, writes))) != writes:
                self._send(versioned)
                return
            # Server errors too: DataHub answers 500 to a patch whose result is invalid.
            if len(writes) > 1 and self._splits < _MAX_SPLITS:
                self._splits += 1
                self._send(writes[: len(writes) // 2])
                self._send(writes[len(writes) // 2 :])
                return
        self.errors.update(((write.urn, write.aspect), problem) for write in writes)
