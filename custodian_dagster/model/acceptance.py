"""A person's request to take a change as intended, and what a detector makes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from custodian_dagster.model.findings import Judgement
from custodian_dagster.model.text import one_line


@dataclass(frozen=True, slots=True)
class Acceptance:
    table: str
    by: str
    why: str = ""
    schema: bool = False
    drift: bool = False
    metric: str = ""
    columns: Sequence[str] = ()
    since: date | None = None
    """The first day of the new distribution, where that is not the day on which the drift was first seen."""

    only: Sequence[str] = ()
    """Further detectors that it is meant for, by name."""
    census: bool = False
    """It is about the size of the whole catalogue, and names no table."""

    @property
    def is_for_all(self) -> bool:
        return not (self.schema or self.drift or self.metric or self.since or self.only)

    @property
    def signature(self) -> str:
        return one_line(f"{self.by} ({self.why})" if self.why.strip() else self.by)


@dataclass(frozen=True)
class Taken:
    noun: str
    """What the detector looked for, such as "schema break"."""
    judgement: Judgement | None = None
    """None if there was nothing to accept."""
    sentences: Sequence[str] = ()
    keep: Mapping[str, object] = field(default_factory=dict)
    """State to store once the decision is in the catalogue."""
    hint: str = ""
    """What to try if nothing was accepted."""
    settled: frozenset[str] | None = None
    """The tables on which no finding is left, where the judgement does not tell."""
