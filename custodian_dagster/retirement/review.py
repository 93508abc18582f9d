"""What every decision is made from: the writer's lock, the real clock and the catalogue as it is."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property

from custodian_dagster.catalog.protocol import Catalog
from custodian_dagster.detection.detector import keep_state
from custodian_dagster.detection.recent_decisions import note_decision
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.registry import ownership
from custodian_dagster.detectors.sweep.detector import NAME, judge_tables
from custodian_dagster.detectors.sweep.findings.summary import summary_document
from custodian_dagster.detectors.sweep.measure.decisions import Decisions, undeprecated
from custodian_dagster.detectors.sweep.measure.history import to_keep
from custodian_dagster.detectors.sweep.measure.ledger import ledger_records, read_ledger
from custodian_dagster.detectors.sweep.model.deadness import Deadness
from custodian_dagster.detectors.sweep.model.gain import gain_of
from custodian_dagster.detectors.sweep.model.labels import DEPRECATION_CANDIDATE, OWNS
from custodian_dagster.detectors.sweep.model.ledger import Ledger
from custodian_dagster.model.errors import Refused, UsageError
from custodian_dagster.model.estate import Estate, NoSuchEntity
from custodian_dagster.model.findings import Findings, Mark
from custodian_dagster.model.retirement import Decision
from custodian_dagster.model.scope import Scope
from custodian_dagster.model.settings_base import parse_duration
from custodian_dagster.model.urns import entity_type
from custodian_dagster.model.writes import Outcome, Receipts, Stage
from custodian_dagster.storage.lock import writer_lock
from custodian_dagster.writeback.apply import apply_plan
from custodian_dagster.writeback.draft import Draft
from custodian_dagster.writeback.entries import TAGS, entry_keys
from custodian_dagster.writeback.marks import plan_marks
from custodian_dagster.writeback.pages import plan_documents, plan_records
from custodian_dagster.writeback.plan import finish
from custodian_dagster.writeback.watermarks import advance

ONLY_LOCAL = "This server is older than 1.4 and has no documents, so the decision is kept in local state alone."


@dataclass(frozen=True)
class Decided:
    lines: tuple[str, ...]
    """What now holds, in sentences. Only what was read back is claimed."""
    receipts: Receipts
    problem: str = ""
    """Why it is unfinished, and what to do."""


def has_failed(receipts: Receipts) -> bool:
    return bool(receipts.having(Outcome.FAILED))


def length_of(text: str, what: str, default: timedelta, *, is_long: bool = True) -> timedelta:
    """Where a length `is_long` as a rule, `3m` may mean months as well."""
    try:
        return parse_duration(text, is_long=is_long) if text else default
    except ValueError as error:
        raise UsageError(f"{what}: {error}.") from None


def verdict_text(row: Deadness) -> str:
    return f"{row.verdict} ({', '.join(row.reasons)}). {' '.join(row.evidence)}"


def refusal(verb: str, problems: Sequence[str]) -> Refused:
    return Refused(f"Nothing was {verb}." + "".join(f"\n{problem}" for problem in problems))


class Review:
    """The catalogue as it is now. A run's own as-of time and scope do not apply to a decision."""

    def __init__(self, run: Run, read: Callable[[Run], Estate] | None = None) -> None:
        self._read = read
        self.now = datetime.now(UTC)
        self.run = replace(run, as_of=self.now, now=self.now, scope=Scope())
        self.settings = run.settings
        self._planned: list[Decision] = []

    @cached_property
    def estate(self) -> Estate:
        return self._read(self.run) if self._read else self.run.census()

    @cached_property
    def ledger(self) -> Ledger:
        return read_ledger(self.run.records)

    @cached_property
    def decisions(self) -> Decisions:
        return Decisions(self.run.records)

    def tables(self, names: Sequence[str]) -> tuple[dict[str, str], list[str]]:
        """By name, the urn that stands for each table; and what is wrong with the other names."""
        if not names or not all(name.strip() for name in names):
            raise UsageError("A table's name is missing. Give its urn, or its name as DataHub shows it.")
        tables, problems = {}, []
        for name in names:
            try:
                entity = self.estate.resolve(name)
            except NoSuchEntity as error:
                problems.append(" ".join([str(error), *(f"{gap}." for gap in self.estate.coverage.gaps[:1])]))
                continue
            if entity.type == "dataset":
                tables[name] = self.estate.lineage.primary(entity.urn)
            else:
                problems.append(f"{self.estate.label(entity.urn)} is no table. Only datasets are retired.")
        return tables, problems

    def verdicts(self, tables: Iterable[str]) -> dict[str, Deadness]:
        """Today's verdicts. A table under an approval of ours is judged as if it were not deprecated."""
        urns = frozenset(tables)
        estate = undeprecated(self.estate, self.decisions.approvals(self.estate, urns))
        rows, history = judge_tables(estate, self.run, urns, self.ledger)
        keep_state(self.run.state, to_keep(history))
        return {row.urn: row for row in rows}

    @cached_property
    def staged(self) -> set[str]:
        """The tables that a sweep staged. Their tag only mirrors that: anyone can add it, and ingestion wipes it."""
        urns = set(self.ledger.staged)
        if not self.run.records.in_catalog:
            tagged = [entity.urn for entity in self.estate.datasets if DEPRECATION_CANDIDATE in entity.tags]
            for urn, stored in self.run.catalog.get(tagged, [TAGS]).items():
                if DEPRECATION_CANDIDATE in entry_keys(TAGS, stored.aspects.get(TAGS), ours=True):
                    urns.add(urn)
        return {self.estate.lineage.primary(urn) for urn in urns if self.estate.lineage.is_live(urn)}

    def draft(self, tables: Iterable[str]) -> Draft:
        names = {each.urn: self.estate.label(each.urn) for table in tables for each in self.estate.table(table)}
        draft = Draft.begin(
            self.run.catalog, self.run.state, Findings((), self.now, names, owned=ownership()), self.now
        )
        return replace(draft, detector=NAME)

    def is_still_marked(self, table: str) -> bool:
        """Whether unstaging it would change anything."""
        draft = self.draft([table])
        self.plan_unstaging(draft, [table])
        return bool(draft.changes or draft.local_records)

    def plan_decisions(self, draft: Draft, decisions: Sequence[Decision]) -> None:
        self._planned += decisions
        plan_records(draft, [self.decisions.record(self.estate, decision) for decision in decisions])

    def plan_unstaging(self, draft: Draft, tables: Iterable[str]) -> None:
        urns = dict.fromkeys(urn for table in tables for urn in self.estate.lineage.siblings(table))
        plan_marks(draft, [Mark(urn) for urn in urns], OWNS)
        ledger = replace(self.ledger, staged={urn: each for urn, each in self.ledger.staged.items() if urn not in urns})
        if ledger != self.ledger:
            plan_records(draft, ledger_records(ledger, draft.records), Stage.BOOKKEEPING)
            if draft.records.in_catalog:
                decided = {urn for each in self._planned for urn in each.urns}
                standing = [
                    *(each for each in self.decisions.standing if decided.isdisjoint(each.urns)),
                    *self._planned,
                ]
                plan_documents(draft, [summary_document(self.estate, ledger, gain_of(ledger, standing))])


class Writer:
    """Applies drafts one after another, and gathers their receipts."""

    def __init__(self, run: Run, catalog: Catalog, overrules: Sequence[str]) -> None:
        self._run, self._catalog, self._overrules = run, catalog, overrules
        self.receipts = Receipts(written=True)

    def apply(self, draft: Draft) -> Receipts:
        run = self._run
        run.progress("Writing and reading back", 0, None)
        # Before, in case this process dies; and after, for a run that began to read in between.
        self._stop_earlier_runs(draft)
        receipts = apply_plan(finish(draft), self._catalog, run.state, run.settings)
        self._stop_earlier_runs(draft)
        rows, notices = (*self.receipts.rows, *receipts.rows), (*self.receipts.notices, *receipts.notices)
        self.receipts = replace(self.receipts, rows=rows, notices=notices)
        return receipts

    def _stop_earlier_runs(self, draft: Draft) -> None:
        if self._overrules:
            tables = (change.urn for change in draft.changes if entity_type(change.urn) == "dataset")
            note_decision(self._run.state, [*draft.findings.names, *tables], self._overrules)
        for detector in self._overrules:
            advance(self._run.state, detector, datetime.now(UTC))


@contextmanager
def deciding(
    run: Run, catalog: Catalog, overrules: Sequence[str] = (NAME,), read: Callable[[Run], Estate] | None = None
) -> Iterator[tuple[Review, Writer]]:
    """Holds the lock from the census to the readback. Runs of `overrules` that are under way will not be written.

    `read` takes the place of a whole census.
    """
    run.progress("Waiting for other writers", 0, None)
    with writer_lock(run.settings):
        yield Review(run, read), Writer(run, catalog, overrules)
