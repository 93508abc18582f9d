"""People's retirement decisions, as they are kept in DataHub: one record for each table, with its history."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from typing import Annotated

import msgspec

from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.model.deprecations import approval_time
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Record
from custodian_dagster.model.retirement import Choice, Decision
from custodian_dagster.model.text import markdown_text

RECORD = "decision"


@dataclass(frozen=True, slots=True)
class _Stored:
    history: Annotated[list[Decision], msgspec.Meta(min_length=1)]


class Decisions:
    def __init__(self, records: RecordBook) -> None:
        self._histories = {table: each.history for table, each in records.typed(RECORD, _Stored).items()}
        # A table that gains or loses a sibling can have records under two urns. Within one, order outranks the clock.
        in_order = sorted((history[-1] for history in self._histories.values()), key=lambda decision: decision.at)
        in_order[:0] = sorted(chain.from_iterable(self._histories.values()), key=lambda decision: decision.at)
        self._latest = {urn: decision for decision in in_order for urn in decision.urns}

    @property
    def standing(self) -> list[Decision]:
        """Each table's latest decision."""
        last = (history[-1] for history in self._histories.values())
        return [decision for decision in last if self.latest(decision.urns) is decision]

    def latest(self, urns: Iterable[str]) -> Decision | None:
        return max((self._latest[urn] for urn in urns if urn in self._latest), key=lambda each: each.at, default=None)

    def kept(self, now: datetime) -> dict[str, str]:
        """By urn, the decisions that spare a table, in words."""
        return {urn: decision.sentence for urn, decision in self._latest.items() if decision.keeps(now)}

    def approval(self, estate: Estate, urn: str) -> Decision | None:
        """The approval that the table is under: on record, or else as a deprecation of ours tells it."""
        members = estate.table(urn)
        urns = tuple(member.urn for member in members)
        latest = self.latest(urns)
        recorded = latest if latest and latest.choice is Choice.APPROVED else None
        told = [
            Decision(Choice.APPROVED, urns, found.actor, at, found.removal_at, replacement=found.replacement)
            for member in members
            if (found := member.deprecation) and (at := approval_time(member.urn, found))
        ]
        # The record comes first: on a tie it has more to say.
        return max([*filter(None, [recorded]), *told], key=lambda decision: decision.at, default=None)

    def approvals(self, estate: Estate, urns: frozenset[str]) -> dict[str, Decision]:
        """By the urn that stands for the table."""
        marked = (each.urn for each in estate.datasets if each.deprecation or each.urn in self._latest)
        tables = dict.fromkeys(estate.lineage.primary(urn) for urn in marked if urn in urns)
        return {table: approval for table in tables if (approval := self.approval(estate, table))}

    def at_odds_with(self, estate: Estate) -> list[str]:
        """The urns whose deprecation in the census is not as their latest decision would leave it."""
        return [
            urn
            for urn, decision in self._latest.items()
            if urn in estate.entities and (decision.choice is Choice.APPROVED) != bool(estate.entities[urn].deprecation)
        ]

    def record(self, estate: Estate, decision: Decision) -> Record:
        """The table's record, with this decision added."""
        history = [*self._histories.get(decision.table, ()), decision]
        return Record(
            RECORD,
            decision.table,
            {"history": msgspec.to_builtins(history)},
            f"Custodian: decisions on retiring {estate.name(decision.table)}",
            "\n".join(f"- {markdown_text(each.sentence)}" for each in reversed(history)),
            decision.urns,
        )


def undeprecated(estate: Estate, tables: Iterable[str]) -> Estate:
    """The estate as if these tables were not deprecated, which lets the judge say what else speaks for them."""
    urns = {member.urn for table in tables for member in estate.table(table) if member.deprecation}
    if not urns:
        return estate
    return replace(
        estate, rows=tuple(replace(row, deprecation=None) if row.urn in urns else row for row in estate.rows)
    )
