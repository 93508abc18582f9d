"""A metric with its members, each judged against the canonical one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from custodian_dagster.metrics.discovery.families import Families
from custodian_dagster.metrics.doubts import Weighed
from custodian_dagster.metrics.engine import ColumnRef, Comparison, Verdict
from custodian_dagster.metrics.sources.assets import Declaration
from custodian_dagster.metrics.sources.library import Library


class Link(StrEnum):
    """How a column came to be taken for the metric."""

    CANONICAL = "canonical"
    LISTED = "listed"
    NAME = "name"
    ALIAS = "alias"
    TERM = "term"
    LINEAGE = "lineage"


@dataclass(frozen=True)
class Member:
    ref: ColumnRef
    link: Link
    comparison: Comparison
    copy_of: ColumnRef | None = None
    """The member whose number it only carries on, and whose verdict it shares."""
    weighed: Weighed | None = None
    """For a divergent member of a discovered metric."""


Folds = Callable[[Member, ColumnRef], bool]
"""Whether a copy of a member shares its verdict, or is a definition of its own."""


@dataclass(frozen=True)
class Metric:
    name: str
    members: tuple[Member, ...]
    """The canonical one first."""
    declaration: Declaration | None = None

    @property
    def canonical(self) -> ColumnRef:
        return self.members[0].ref


def judge_members(
    library: Library, families: Families, canonical: ColumnRef, links: Mapping[ColumnRef, Link], folds: Folds
) -> tuple[Member, ...]:
    """Origins must come before their copies in `links`."""
    members = {canonical: Member(canonical, Link.CANONICAL, library.compare(canonical, canonical))}
    for ref, link in links.items():
        if ref in members:
            continue
        origin = families.origin(ref)
        source = members.get(origin) if origin else None
        if source and folds(source, ref):
            members[ref] = Member(ref, link, source.comparison, source.copy_of or source.ref)
        else:
            members[ref] = Member(ref, link, library.compare(canonical, ref))
    return tuple(members.values())


def agrees(comparison: Comparison) -> bool:
    return comparison.verdict is Verdict.CONFORMING or (comparison.only_minor and not comparison.unknowns)
