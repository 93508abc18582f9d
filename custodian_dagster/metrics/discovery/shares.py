"""Where a column adds up several feeds, `google_campaigns.spend` is Google's share of it, and no rival."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from custodian_dagster.metrics.discovery.names import read_name
from custodian_dagster.metrics.discovery.subjects import model_words
from custodian_dagster.metrics.engine import ColumnFacts, ColumnRef
from custodian_dagster.metrics.sources.library import Library

_Feeds = dict[frozenset[str], set[str]]
"""By its tables, the words that name one feed and no other."""


class Shares:
    def __init__(self, library: Library, facts: Mapping[ColumnRef, ColumnFacts]) -> None:
        self._library, self._facts = library, facts
        self._feeds: dict[ColumnRef, _Feeds] = {}

    def holds(self, part: ColumnFacts, whole: ColumnFacts) -> bool:
        """Whether the part's model is named for one of the whole's feeds, and reads none of the others."""
        if len(whole.tables) <= max(len(part.tables), 1):
            return False
        if whole.ref not in self._feeds:
            self._feeds[whole.ref] = self._feeds_of(whole)
        shared, named = part.tables & whole.tables, model_words(self._library, part.ref)
        return any(named & words and shared <= tables for tables, words in self._feeds[whole.ref].items())

    def _feeds_of(self, whole: ColumnFacts) -> _Feeds:
        feeds: _Feeds = defaultdict(set)
        namesakes: set[frozenset[str]] = set()
        for ref in self._library.project.made_from(whole.ref):
            if (facts := self._facts.get(ref)) and facts.is_measure and frozenset() < facts.tables < whole.tables:
                feeds[facts.tables] |= model_words(self._library, ref)
                # Orders are no feed of `orders.amount - refunds.amount AS revenue`: each feed gives the metric itself.
                if read_name(ref.column).key <= read_name(whole.ref.column).key:
                    namesakes.add(facts.tables)
        uses = Counter(word for words in feeds.values() for word in words)
        own = {tables: {word for word in words if uses[word] == 1} for tables, words in feeds.items()}
        return {tables: own[tables] for tables in namesakes} if len(namesakes) > 1 else {}
