"""The record of each investigation that was written: one for each target, open or closed, with its earlier ones."""

from dataclasses import dataclass, replace
from datetime import datetime

from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.model.findings import Record
from custodian_dagster.model.labels import own_urn

RECORD = "investigation"
FAMILY = "post_mortem"
_EPISODES_KEPT = 50


@dataclass(frozen=True, slots=True)
class Case:
    """One episode, from the first investigation of a target until it is closed."""

    target: str
    number: int
    opened_at: datetime
    title: str = ""
    context: str = ""
    cause: str | None = None
    """The table that the rules blamed."""
    incident: str | None = None
    """The incident that started it, if no person did."""
    closed_at: datetime | None = None

    @property
    def key(self) -> str:
        return f"{self.target} {self.number}"

    @property
    def document(self) -> str:
        return own_urn("document", FAMILY, self.key)


@dataclass(frozen=True, slots=True)
class _Stored:
    cases: list[Case]


class Casebook:
    def __init__(self, records: RecordBook) -> None:
        self._cases = {key: each.cases for key, each in records.typed(RECORD, _Stored).items()}

    @property
    def all(self) -> list[Case]:
        return sorted((case for cases in self._cases.values() for case in cases), key=lambda case: case.opened_at)

    @property
    def open(self) -> list[Case]:
        return [case for case in self.all if case.closed_at is None]

    def latest(self, *urns: str) -> Case | None:
        """Give all the siblings: which of them stands for the table can change."""
        return next((case for case in reversed(self.all) if case.target in urns), None)

    def current(self, urns: tuple[str, ...], now: datetime) -> Case:
        """The open case, or the next."""
        last = self.latest(*urns)
        if last and last.closed_at is None:
            return last
        return Case(last.target if last else urns[0], last.number + 1 if last else 1, now)

    def record(self, case: Case, name: str) -> Record:
        others = [each for each in self._cases.get(case.target, ()) if each.number != case.number]
        cases = [*others, replace(case, context=case.context[:2000])][-_EPISODES_KEPT:]
        return Record(RECORD, case.target, {"cases": cases}, f"Custodian record: investigations of {name}")
