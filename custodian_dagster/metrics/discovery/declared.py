"""For each declared metric, every column that computes it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from custodian_dagster.metrics.discovery.families import Families
from custodian_dagster.metrics.discovery.members import Link, Member, Metric, agrees, judge_members
from custodian_dagster.metrics.discovery.names import read_name
from custodian_dagster.metrics.discovery.rivalry import is_renamed_rival
from custodian_dagster.metrics.discovery.subjects import counts_rows
from custodian_dagster.metrics.engine import ColumnRef, Verdict
from custodian_dagster.metrics.sources.assets import Declaration
from custodian_dagster.metrics.sources.library import Library
from custodian_dagster.model.estate import NoSuchEntity
from custodian_dagster.model.findings import Term
from custodian_dagster.settings.metrics import MetricRule


@dataclass(frozen=True)
class Unresolved:
    """A declaration that names a column which is not there."""

    declaration: Declaration
    problem: str
    is_canonical: bool


def declared_metrics(
    library: Library, families: Families, declarations: Sequence[Declaration]
) -> tuple[list[Metric], list[Unresolved]]:
    searches, unresolved = [], []
    for declaration in declarations:
        try:
            search = _Search(library, families, declaration)
        except NoSuchEntity as error:
            unresolved.append(Unresolved(declaration, str(error), is_canonical=True))
            continue
        for place in declaration.rule.include:
            try:
                search.links[library.column(place)] = Link.LISTED
            except NoSuchEntity as error:
                unresolved.append(Unresolved(declaration, str(error), is_canonical=False))
        searches.append(search)
    # What a person or a name gives to one metric, a weaker signal must not give to another.
    for step in (_Search.by_exact_name, _Search.by_term, _Search.by_similar_name, _Search.by_lineage):
        claimed = {ref for search in searches for ref in search.links}
        for search in searches:
            step(search, claimed)
    claimed = {ref for search in searches for ref in search.links}
    return [search.metric(claimed) for search in searches], unresolved


class _Search:
    def __init__(self, library: Library, families: Families, declaration: Declaration) -> None:
        self._library = library
        self._families = families
        self._declaration = declaration
        self._rule: MetricRule = declaration.rule
        self._canonical = library.column(self._rule.canonical)
        self._facts = families.facts.get(self._canonical)
        self.links = {self._canonical: Link.CANONICAL}
        self._names = dict.fromkeys(self._rule.aliases, Link.ALIAS) | {self._rule.name: Link.NAME}
        # `amount` would draw in half the project, and a row-level name is the table's word rather than the metric's.
        if read_name(self._canonical.column).specific and (self._facts is None or self._facts.is_measure):
            self._names[self._canonical.column] = Link.NAME

    def _add(self, ref: ColumnRef, link: Link, claimed: set[ColumnRef]) -> None:
        if ref not in claimed and ref.model != self._canonical.model and not self._excluded(ref):
            self.links.setdefault(ref, link)

    def _excluded(self, ref: ColumnRef) -> bool:
        asset = self._library.assets[ref.model]
        return any(
            fnmatchcase(f".{text}".lower(), f"*.{pattern.strip().lower()}")
            for pattern in self._rule.exclude
            for name in (asset.name, asset.label, *asset.names, *asset.urns)
            for text in (name, f"{name}.{ref.column}")
        )

    def by_exact_name(self, claimed: set[ColumnRef]) -> None:
        spellings = {_spelling(name): link for name, link in self._names.items()}
        for ref in self._families.facts:
            if link := spellings.get(_spelling(ref.column)):
                self._add(ref, link, claimed)
        # SQL that cannot be read may still show that it has such a column. It is then UNKNOWN rather than unseen.
        for name in self._library.unreadable:
            model = self._library.models[name]
            for column in (*model.columns, *re.findall(r"(?i)\bas\s+[\"`\[]?(\w+)", model.sql or "")):
                if link := spellings.get(_spelling(column)):
                    self._add(ColumnRef(name, column.lower()), link, claimed)

    def by_term(self, claimed: set[ColumnRef]) -> None:
        name = self._rule.name
        wanted = {text.lower() for text in (*self._rule.terms, *self._rule.aliases, name, name.replace("_", " "))}
        wanted.add(Term(name.casefold(), name, "").urn.lower())
        for asset in self._library.assets.values():
            for column, terms in asset.column_terms.items():
                ref = ColumnRef(asset.name, column)
                if terms & wanted and (ref in self._families.facts or asset.name in self._library.unreadable):
                    self._add(ref, Link.TERM, claimed)

    def by_similar_name(self, claimed: set[ColumnRef]) -> None:
        keys = {name.key: link for text, link in self._names.items() if (name := read_name(text)).specific}
        counts = counts_rows(self._facts) if self._facts else None
        taken = {ref.model for ref in self.links}
        for family in self._families.measures:
            for ref in family.columns:
                name = read_name(ref.column)
                if name.key in keys and ref.model not in taken and counts in (None, family.counts or name.counts):
                    self._add(ref, keys[name.key], claimed)

    def by_lineage(self, claimed: set[ColumnRef]) -> None:
        if self._facts is None:
            return
        taken = {ref.model for ref in self.links}
        for family in self._families.by_subject.get(self._families.subject(self._facts), ()):
            if family.models.isdisjoint(taken) and (
                is_renamed_rival(self._library, self._families, self._canonical, family, surely=True)
                or agrees(self._library.compare(self._canonical, family.root.ref))
            ):
                self._add(family.root.ref, Link.LINEAGE, claimed)

    def metric(self, claimed: set[ColumnRef]) -> Metric:
        links = self._without_ingredients(self.links)
        ordered = {ref: link for ref, link in links.items() if ref not in self._families.of}
        for family in dict.fromkeys(self._families.of[ref] for ref in links if ref in self._families.of):
            for ref in family.columns:
                if ref in links:
                    ordered[ref] = links[ref]
                elif ref not in claimed and not self._excluded(ref) and self._carries_on(ref, ordered):
                    ordered[ref] = Link.LINEAGE
        members = judge_members(self._library, self._families, self._canonical, ordered, self._folds)
        return Metric(self._rule.name, members, self._declaration)

    def _folds(self, origin: Member, copy: ColumnRef) -> bool:
        """A copy that drops rows is a definition of its own, and one that might cannot inherit a clean verdict."""
        step = self._library.compare(origin.ref, copy)
        if step.verdict is Verdict.UNKNOWN:
            return origin.comparison.verdict is not Verdict.CONFORMING
        return step.verdict is Verdict.CONFORMING or step.only_minor

    def _carries_on(self, ref: ColumnRef, members: dict[ColumnRef, Link]) -> bool:
        """A copy under another name is the metric while it is the same number. Filtered, it is what its name says."""
        origin = self._families.origin(ref)
        return origin in members and origin is not None and agrees(self._library.compare(origin, ref))

    def _without_ingredients(self, links: dict[ColumnRef, Link]) -> dict[ColumnRef, Link]:
        """What a definition is made from is no rival to it, although it often has the same name."""
        above_canonical = self._library.ancestors(self._canonical.model)
        above_any = above_canonical | self._library.ancestors(*(ref.model for ref in links if ref in self._families.of))
        own_columns = self._facts.base_columns if self._facts else frozenset()

        def is_ingredient(ref: ColumnRef, link: Link) -> bool:
            facts = self._families.facts.get(ref)
            if facts is None or link in (Link.CANONICAL, Link.LISTED):
                return False
            if not facts.is_measure:
                return ref.model in above_any or not self._library.is_final(ref.model)
            if self._facts and self._families.is_a_share(facts, self._facts):
                return True
            feeds_it = ref.model in above_canonical and facts.base_columns <= own_columns
            return feeds_it and not agrees(self._library.compare(self._canonical, ref))

        return {ref: link for ref, link in links.items() if not is_ingredient(ref, link)}


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())
