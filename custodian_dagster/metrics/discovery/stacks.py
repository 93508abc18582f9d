"""Where a UNION stacks `lab_visits.paid` on `dental_visits.paid`, each is a slice, and the stack is the metric."""

from collections import defaultdict

from custodian_dagster.metrics.discovery.families import Families, Family
from custodian_dagster.metrics.discovery.subjects import model_words
from custodian_dagster.metrics.sources.library import Library


class Stacks:
    def __init__(self, library: Library, families: Families) -> None:
        self._library = library
        self._wholes: dict[Family, set[Family]] = defaultdict(set)
        self._slice_words: dict[Family, set[str]] = defaultdict(set)
        for whole in families.measures:
            parts = {families.of[ref] for ref in library.project.parts(whole.root.ref) if ref in families.of}
            words = {part: model_words(library, part.root.ref) for part in parts}
            for part in parts if len(parts) > 1 else ():
                self._wholes[part].add(whole)
                self._slice_words[part] |= words[part] - words[part].intersection(*words.values())

    def set_apart(self, one: Family, other: Family) -> bool:
        """A slice is no rival to the slices beside it, nor to a model that is not named for the same slice."""
        ours, theirs = ({each, *self._wholes.get(each, ())} for each in (one, other))
        return not ours.isdisjoint(theirs) or self._is_narrower(one, other) or self._is_narrower(other, one)

    def _is_narrower(self, part: Family, other: Family) -> bool:
        named = self._slice_words.get(part)
        return bool(named and named.isdisjoint(model_words(self._library, other.root.ref)))
