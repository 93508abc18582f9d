"""How much storage is staged for retirement, and how much has been retired."""

from collections.abc import Iterable
from typing import NamedTuple

from custodian_dagster.detectors.sweep.model.ledger import Ledger
from custodian_dagster.model.retirement import Choice, Decision
from custodian_dagster.model.text import byte_size, counted


class Total(NamedTuple):
    tables: int = 0
    size_bytes: int = 0
    unsized: int = 0
    """How many of the tables have no known size."""

    @property
    def text(self) -> str:
        tables = counted(self.tables, "table")
        if self.unsized == self.tables:
            return f"{tables} of unknown size" if self.tables else "nothing"
        unknown = f", not counting {self.unsized:,} of unknown size" if self.unsized else ""
        return f"{byte_size(self.size_bytes)} in {tables}{unknown}"


class Gain(NamedTuple):
    staged: Total = Total()
    retired: Total = Total()
    is_planned: bool = False
    """Whether `staged` is what a dry run would leave staged."""

    @property
    def text(self) -> str:
        if not (self.staged.tables or self.retired.tables):
            return ""
        staged = "Would be staged" if self.is_planned else "Staged"
        return f"{staged}: {self.staged.text}. Retired so far: {self.retired.text}."


def total(sizes: Iterable[int | None]) -> Total:
    listed = list(sizes)
    return Total(len(listed), sum(filter(None, listed)), listed.count(None))


def gain_of(ledger: Ledger, standing: Iterable[Decision]) -> Gain:
    """Siblings count once. A retired table counts with its size at the approval, so also after it is dropped."""
    staged = {each.table: each.size_bytes for each in ledger.staged.values()}
    return Gain(total(staged.values()), total(each.size_bytes for each in standing if each.choice is Choice.APPROVED))
