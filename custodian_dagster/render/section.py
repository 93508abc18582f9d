"""A view is a list of sections. Everything in them is plain text, which each renderer escapes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import counted, some_of
from custodian_dagster.model.urns import short_name
from custodian_dagster.render.blocks import Block
from custodian_dagster.render.links import Link, datahub_url
from custodian_dagster.render.tables import Cell, Lazy, Tone
from custodian_dagster.settings import Settings


class Sheet(NamedTuple):
    """Every row of a section, for its CSV file."""

    header: Sequence[str]
    rows: Iterable[Sequence[object]]
    beyond: str = ""
    """What it lists that the page never does, which a search points to."""


def sheet(
    fields: Sequence[str], rows: Sequence[Any], beyond: str = "", **derived: Callable[[Any], object]
) -> Sheet | None:
    """A field is the row's attribute, unless it is derived."""
    columns = [derived.get(name) or attrgetter(name) for name in fields]
    return Sheet(fields, Lazy(rows, lambda row: [column(row) for column in columns]), beyond) if rows else None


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
    remarks: Sequence[str] = ()
    """What it found that raises no finding, such as "17 orphan tables"."""
    unjudged: Sequence[str] = ()
    """What it could not judge. The top of the page states both."""


def tally(*counts: tuple[int, str, str]) -> list[str]:
    """Each count that is not zero, with its noun in the plural if need be, and the rest of its phrase."""
    return [f"{counted(count, noun)} {rest}".strip() for count, noun, rest in counts if count]


@dataclass(frozen=True)
class Subject:
    """What a view needs in order to name an entity and link to it."""

    settings: Settings | None
    """None where nothing can be linked."""
    estate: Estate
    owner_name: Callable[[str], str] = field(default=short_name, kw_only=True)

    def url(self, urn: str | None, tab: str = "") -> str | None:
        return datahub_url(self.settings, urn, tab) if self.settings else None

    def link(self, urn: str) -> Link:
        return Link(self.estate.label(urn), self.url(urn))

    def owned_by(self, urn: str, most: int = 3) -> str:
        return some_of([*map(self.owner_name, self.estate.owners(urn))], most)

    def aliases(self, urn: str | None) -> str:
        """Its urn and its siblings', which hold their full names."""
        return " ".join(self.estate.lineage.siblings(urn)) if urn else ""

    def entity(self, urn: str | None, otherwise: str = "") -> Cell:
        """Its name, over what tells it from its namesakes."""
        entity = self.estate.entities.get(urn or "")
        if entity is None:
            return Cell(otherwise or self.estate.name(urn or ""), kind="name")
        name, kind = self.estate.name_and_kind(entity)
        place = [kind, *([entity.env] if entity.env and entity.env != "PROD" else [])]
        return Cell(name, note=" · ".join(place), url=self.url(urn), kind="name", aliases=self.aliases(urn))
