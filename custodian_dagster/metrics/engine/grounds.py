"""Which facts a pair of columns is compared under, and which of them its verdict rests on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from custodian_dagster.metrics.engine.comparing import Comparer, Refs
from custodian_dagster.metrics.engine.planning.relations import Relation
from custodian_dagster.metrics.engine.results import Comparison, Fact, FactKind, Pattern, Unknown, Verdict


def needed(facts: Sequence[Fact], suffice: Callable[[list[Fact]], bool]) -> list[Fact]:
    """Some of the facts that suffice, of which none can be left out. They are tried by halves, since few matter."""
    kept, pending = list(facts), [list(facts)]
    while pending:
        some = pending.pop()
        rest = [fact for fact in kept if fact not in some]
        if some and suffice(rest):
            kept = rest
        elif len(some) > 1:
            pending += [some[: len(some) // 2], some[len(some) // 2 :]]
    return kept


def _only_loses_rows(result: Comparison) -> bool:
    """By joins, or by one filter that may be an IN or EXISTS."""
    is_one_filter = result.patterns == (Pattern.FILTER,) and len(result.differences) == 1
    return is_one_filter or result.patterns == (Pattern.JOIN_GRAIN,)


class Pair:
    """Two columns, under what is asserted of their models and of all that these select from."""

    def __init__(self, comparer: Comparer, refs: Refs) -> None:
        self._comparer, self._summaries, self._refs = comparer, comparer.summaries, refs
        self._models = comparer.ancestry(ref.model for ref in refs)
        self._facts = [fact for each in self._relations(self._models) for fact in self._summaries.facts_of(each)]

    def _relations(self, models: Iterable[str]) -> list[Relation]:
        tables = {table for model in models for table in self._summaries.of(model).tables}
        return list(filter(None, map(self._summaries.relation, [*sorted(tables), *sorted(models)])))

    @property
    def uses_facts(self) -> bool:
        """Once decided: whether any fact but a key could bear on it."""
        return bool(self._facts)

    def decide(self, *, trust_references: bool) -> Comparison | Unknown:
        result = self._comparer.compare(self._refs, self._facts)
        self._facts = [fact for fact in self._facts if fact in self._comparer.consulted]
        if trust_references and isinstance(result, Comparison) and _only_loses_rows(result):
            return self._but_for_null_references() or result
        return result

    def _but_for_null_references(self) -> Comparison | None:
        """UNKNOWN, if the pair would conform were its references known to be filled in."""
        references = [fact for fact in self._facts if fact.kind is FactKind.REFERENCE]
        filled = [Fact(FactKind.NOT_NULL, fact.relation, (name,)) for fact in references for name in fact.columns]
        filled = [fact for fact in dict.fromkeys(filled) if fact not in self._facts]

        def proven(facts: list[Fact]) -> bool:
            return self._comparer.proves_at_once(self._refs, facts)

        if not filled or not proven([*self._facts, *filled]):
            return None
        if proven([fact for fact in (*self._facts, *filled) if fact not in references]):
            return None  # No join is at stake: one side counts the NULLs, and the other does not.
        missing = needed(filled, lambda some: proven([*self._facts, *some]))
        self._facts = needed(self._facts, lambda some: proven([*some, *missing]))
        unknowns = (
            Unknown(
                f"The two differ only on rows of {fact.relation} whose {fact.columns[0]} is NULL. No test says "
                "whether there are any.",
                f"Add a not_null test on {fact.relation} ({fact.columns[0]}).",
                fact.relation,
            )
            for fact in missing
        )
        return Comparison(Verdict.UNKNOWN, unknowns=tuple(unknowns), facts=tuple(self._facts))

    def grounds(self, result: Comparison) -> tuple[Fact, ...]:
        """For CONFORMING, the facts and keys that the proof needs. For DIVERGENT, the facts that rule out a cause."""
        if result.verdict is Verdict.UNKNOWN:
            return result.facts
        conforms = result.verdict is Verdict.CONFORMING
        is_proven = conforms and self._comparer.proves(self._refs, self._facts)

        def stands(comparer: Comparer, facts: list[Fact]) -> bool:
            if is_proven:
                return comparer.proves(self._refs, facts)
            other = comparer.compare(self._refs, facts)
            return isinstance(other, Comparison) and replace(other, unknowns=result.unknowns) == result

        facts = needed(self._facts, lambda some: stands(self._comparer, some))
        if not conforms:
            return tuple(facts)
        tables = (relation.name for relation in self._relations(self._models))
        lenders = [model for table in tables for model in self._summaries.keyed_by.get(table, ())]
        parents = [fact.parent for fact in facts if fact.parent in self._summaries.models]
        models = self._comparer.ancestry([*self._models, *lenders, *parents])
        # A key of the pair's own models is named before one that a bystander lends.
        relations = sorted(self._relations(models), key=lambda each: each.name in models - self._models)
        keys = [Fact(FactKind.UNIQUE, each.name, key) for each in relations for key in self._summaries.keys_of(each)]

        def stands_on(some: list[Fact]) -> bool:
            return stands(Comparer(self._summaries.doubting({*keys} - {*some}, models)), facts)

        return (*facts, *needed(keys, stands_on))
