"""What a view is made of. Everything in it is plain text, which each renderer escapes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, StrEnum, auto
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from custodian_dagster.model.estate import Estate
from custodian_dagster.render.links import Link, datahub_url
from custodian_dagster.settings import Settings

MOST_ROWS = 250
"""For one table of the report. The CSV file has the rest."""

Item = TypeVar("Item")


class Place(Flag):
    TERMINAL = auto()
    DAGSTER = auto()
    REPORT = auto()
    ALL = TERMINAL | DAGSTER | REPORT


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

    def __str__(self) -> str:
        """With its note, for where there is no second line."""
        if not (self.text and self.note):
            return self.text or self.note
        return f"{self.text} ({self.note})" if self.kind or self.tone else f"{self.text.rstrip('.')}. {self.note}"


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

    def __bool__(self) -> bool:
        return any(self.blocks)

    @property
    def table(self) -> Table | None:
        """If that is all that it holds."""
        return first if len(self.blocks) == 1 and isinstance(first := self.blocks[0], Table) else None


Block: TypeAlias = Table | Text | Facts | Code | Diff | Chart | Lineage | Group


def only(places: Place, *blocks: Block) -> Group:
    return Group("", "", blocks, places=places)


def first_of(most: int, noun: str, items: Sequence[Item], block: Callable[[Item], Block], **options: Any) -> Group:
    return Group("", "", Lazy(items[:most], block), total=len(items), noun=noun, **options)


def drawn(blocks: Iterable[Block], place: Place) -> Iterator[Block]:
    return (each for each in blocks if (not isinstance(each, Group) or place in each.places) and each)


class Sheet(NamedTuple):
    """Every row of a section, for its CSV file."""

    header: Sequence[str]
    rows: Iterable[Sequence[object]]


def sheet(fields: Sequence[str], rows: Sequence[object]) -> Sheet | None:
    """These attributes of each row."""
    return Sheet(fields, Lazy(rows, lambda row: [getattr(row, name) for name in fields])) if rows else None


class Share(NamedTuple):
    label: str
    count_of: int
    tone: Tone


def shares(counts: Mapping[Any, int], tones: Mapping[Any, Tone]) -> list[Share]:
    return [Share(key.replace("_", " ").lower(), counts[key], tone) for key, tone in tones.items() if counts.get(key)]


class Figure(NamedTuple):
    """A section's answer as one number, for the top of the page."""

    value: int | None
    """None if nothing was judged."""
    caption: str
    tone: Tone

    def __str__(self) -> str:
        return self.caption if self.value is None else f"{self.value:,} {self.caption}"


def figure(found: int, judged: int, caption: str, tone: Tone, *, unknown: int = 0, idle: str) -> Figure:
    """Zero is good news only if something was judged and nothing was left unknown."""
    if not judged and not found:
        return Figure(None, idle, Tone.UNKNOWN)
    return Figure(found, caption, tone if found else Tone.UNKNOWN if unknown else Tone.GOOD)


@dataclass(frozen=True)
class Section:
    name: str
    """Of its anchor and its CSV file. A detector's first section has the detector's name."""
    title: str
    headline: str
    figure: Figure | None = None
    shares: Sequence[Share] = ()
    blocks: Sequence[Block] = ()
    sheet: Sheet | None = None
    counts: Mapping[str, float] = field(default_factory=dict)
    """Dagster plots each from day to day."""


@dataclass(frozen=True)
class Subject:
    """What a view needs in order to name an entity and link to it."""

    settings: Settings | None
    """None where nothing can be linked."""
    estate: Estate

    def url(self, urn: str | None, tab: str = "") -> str | None:
        return datahub_url(self.settings, urn, tab) if self.settings else None

    def link(self, urn: str) -> Link:
        return Link(self.estate.label(urn), self.url(urn))

    def entity(self, urn: str | None, otherwise: str = "") -> Cell:
        """Its name, over what tells it from its namesakes."""
        entity = self.estate.entities.get(urn or "")
        if entity is None:
            return Cell(otherwise or self.estate.name(urn or ""), kind="name")
        name, kind = self.estate.name_and_kind(entity)
        place = [kind, *([entity.env] if entity.env and entity.env != "PROD" else [])]
        return Cell(name, note=" · ".join(place), url=self.url(urn), kind="name")
