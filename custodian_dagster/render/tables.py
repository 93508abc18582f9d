"""Tables of plain text, whose rows are made only when they are drawn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, TypeVar

MOST_ROWS = 250
"""For one table of the report. The CSV file has the rest."""
Item = TypeVar("Item")


class Tone(StrEnum):
    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"
    GOOD = "good"
    UNKNOWN = "unknown"
    PLAIN = "plain"


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    note: str = ""
    """A quieter second line."""
    url: str | None = None
    tone: Tone | None = None
    """Shows the text as a badge."""
    order: float | None = None
    """What it sorts by, in place of its text."""
    kind: Literal["", "name", "number", "brief"] = ""
    aliases: str = ""
    """Other words by which a search finds its row."""

    def __str__(self) -> str:
        """With its note, for where there is no second line."""
        if not (self.text and self.note):
            return self.text or self.note
        if self.kind or self.tone:
            return f"{self.text} ({self.note})"
        return f"{self.text}\n{self.note}" if "\n" in self.text + self.note else f"{self.text.rstrip('.')}. {self.note}"


def badge(state: str, tone: Tone, note: str = "") -> Cell:
    return Cell(str(state), note, tone=tone, order=list(Tone).index(tone))


def number(value: float | None, text: str | None = None, note: str = "") -> Cell:
    """An unknown value sorts last, and is never shown as zero."""
    if value is None:
        return Cell(text or "\N{EN DASH}", note, kind="number")
    return Cell(text or f"{value:,}", note, order=value, kind="number")


class Lazy(Sequence[Item]):
    """Makes only the items that a renderer asks for."""

    def __init__(self, sources: Sequence[Any], make: Callable[[Any], Item]) -> None:
        self._sources, self._make = sources, make

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, at: Any) -> Any:
        return list(map(self._make, self._sources[at])) if isinstance(at, slice) else self._make(self._sources[at])

    def __iter__(self) -> Iterator[Item]:
        return map(self._make, self._sources)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    total: int
    caption: str = ""
    """Makes it a small sample of data, which is neither sorted nor folded."""

    def __bool__(self) -> bool:
        return bool(self.total)


def table(
    header: Sequence[str], items: Sequence[Item], cells: Callable[[Item], Sequence[Cell | str]], most: int | None = None
) -> Table:
    """Each renderer draws the first items, which should be the worst."""
    rows = Lazy(items[:most], lambda item: [Cell(cell) if isinstance(cell, str) else cell for cell in cells(item)])
    return Table(header, rows, len(items))
