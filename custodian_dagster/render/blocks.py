"""What a section's body is made of, beside tables. Everything in it is plain text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from enum import Flag, auto
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from custodian_dagster.render.tables import Cell, Item, Lazy, Table, Tone


class Place(Flag):
    TERMINAL = auto()
    DAGSTER = auto()
    REPORT = auto()
    ALL = TERMINAL | DAGSTER | REPORT


class Text(NamedTuple):
    text: str
    label: str = ""
    quiet: bool = False


class Facts(NamedTuple):
    pairs: Sequence[tuple[str, str]]


class Code(NamedTuple):
    """For a person to copy, so it is never wrapped."""

    parts: Sequence[str]
    language: str = ""


class Excerpt(NamedTuple):
    sign: Literal["-", "+", " "]
    label: str
    code: str
    """Empty where this side has nothing like the other's."""
    source: str = ""


class Diff(NamedTuple):
    excerpts: Sequence[Excerpt]

    def lines(self) -> Iterator[str]:
        for sign, label, code, source in self.excerpts:
            first, *rest = code.splitlines() or [""]
            yield f"{sign} {first}    -- in {source}" if code else f"{sign} (nothing like it in the {label})"
            yield from (f"{sign} {line}" for line in rest)


class Bar(Protocol):
    @property
    def label(self) -> str: ...
    @property
    def reference(self) -> float: ...
    @property
    def current(self) -> float: ...


class Chart(NamedTuple):
    """Two distributions, side by side."""

    title: str
    bars: Sequence[Bar]
    reference: str
    current: str
    caption: str


class Reading(NamedTuple):
    day: date
    value: int
    band: tuple[float, float | None] | None
    """The least and the most that were expected."""
    is_marked: bool = False


class Timeline(NamedTuple):
    """A count from day to day, over the band in which it was expected."""

    title: str
    readings: Sequence[Reading]
    unit: str
    caption: str


class Column(NamedTuple):
    label: str
    value: float | None
    """None if it is unknown."""
    text: str


class Columns(NamedTuple):
    """One figure from period to period. Only the report draws it."""

    title: str
    columns: Sequence[Column]


class Lineage(NamedTuple):
    """A root, its echoes and what they feed. Only the report has room for it."""

    root: str
    echoes: list[str]
    note_on: Callable[[str], tuple[str, Tone] | None]


@dataclass(frozen=True)
class Group:
    """Blocks under a title, if it has one. An empty group is not drawn."""

    title: str
    meaning: str
    blocks: "Sequence[Block]"
    key: str = ""
    """Of its own entry in Dagster's metadata. Without one, Dagster shows only the section's first table."""
    open: bool = True
    badge: Cell | None = None
    """Makes it a card about one thing, which `url` leads to."""
    url: str | None = None
    places: Place = Place.ALL
    total: int = 0
    noun: str = ""
    """Of how many, and of what, the blocks are the first."""
    aliases: str = ""
    """Other words by which a search finds the card."""

    def __bool__(self) -> bool:
        return any(self.blocks)

    @property
    def table(self) -> Table | None:
        """If that is all that it holds."""
        return first if len(self.blocks) == 1 and isinstance(first := self.blocks[0], Table) else None


Block: TypeAlias = Table | Text | Facts | Code | Diff | Chart | Timeline | Columns | Lineage | Group


def only(places: Place, *blocks: Block) -> Group:
    return Group("", "", blocks, places=places)


def first_of(most: int, noun: str, items: Sequence[Item], block: Callable[[Item], Block], **options: Any) -> Group:
    return Group("", "", Lazy(items[:most], block), total=len(items), noun=noun, **options)


def drawn(blocks: Iterable[Block], place: Place) -> Iterator[Block]:
    return (each for each in blocks if (not isinstance(each, Group) or place in each.places) and each)
