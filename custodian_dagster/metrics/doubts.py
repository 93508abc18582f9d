"""Why two undeclared columns that differ are probably no conflict. Loads no sqlglot."""

from dataclasses import dataclass
from enum import StrEnum


class Doubt(StrEnum):
    """Of several, a reader is told the first."""

    UNPUBLISHED = "unpublished"
    OTHER_NAME = "other_name"
    NAMED = "named"
    OTHER_SOURCE = "other_source"
    UNALIKE = "unalike"
    ARITHMETIC = "arithmetic"
    OTHER_WAY = "other_way"
    BREAKDOWN = "breakdown"
    OTHER_TABLE = "other_table"
    BAD_ROWS = "bad_rows"
    UNMATCHED = "unmatched"
    MINOR = "minor"

    @property
    def sentence(self) -> str:
        return _SENTENCES[self]


_SENTENCES = {
    Doubt.UNPUBLISHED: "One of them is only a step on the way to another model.",
    Doubt.OTHER_NAME: "Their names do not claim the same number.",
    Doubt.NAMED: "The models' names suggest that it is meant.",
    Doubt.OTHER_SOURCE: "They measure different tables, and may be different things.",
    Doubt.UNALIKE: "They differ in too much to be meant as one number.",
    Doubt.ARITHMETIC: "They take the same columns, and may differ only by their grain or on NULLs.",
    Doubt.OTHER_WAY: "They may reach the same number by different means.",
    Doubt.BREAKDOWN: "It follows from what one of them is broken down by.",
    Doubt.OTHER_TABLE: "A condition on another table may only say whom the model is about.",
    Doubt.BAD_ROWS: "It shows only on rows that are repeated, empty or out of range.",
    Doubt.UNMATCHED: "It shows only on rows whose link to another table is empty or broken.",
    Doubt.MINOR: "The differences are minor.",
}


@dataclass(frozen=True)
class Weighed:
    """Whether a divergence is a conflict: whether a reader would take the two for one number, and be wrong."""

    doubt: Doubt | None
    causes: tuple[int, ...] = ()
    """With no doubt, the positions of the differences that make it a conflict."""
    seen_in: tuple[str, ...] = ()
    """The two columns in which readers meet it, the canonical side first. Either may be a copy."""
    likelihood: float = 0.0
