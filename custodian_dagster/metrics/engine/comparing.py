"""Traces two columns, in each of the ways that may decide them, under a given set of facts."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

from custodian_dagster.metrics.engine.algebra.terms import at_most, digest
from custodian_dagster.metrics.engine.faults import unforeseen
from custodian_dagster.metrics.engine.graphs import reached
from custodian_dagster.metrics.engine.inputs import TooComplex
from custodian_dagster.metrics.engine.judging import Definition, Judge
from custodian_dagster.metrics.engine.lawbook import Lawbook
from custodian_dagster.metrics.engine.planning.plan import Node, Site, Stored
from custodian_dagster.metrics.engine.planning.reading import Place
from custodian_dagster.metrics.engine.planning.summaries import Summaries
from custodian_dagster.metrics.engine.results import ColumnRef, Comparison, Fact, Pattern, Unknown, Verdict
from custodian_dagster.metrics.engine.tracing.laws import Laws
from custodian_dagster.metrics.engine.tracing.lineage import Lineage
from custodian_dagster.metrics.engine.tracing.metric import Metric
from custodian_dagster.metrics.engine.tracing.nesting import Tracer
from custodian_dagster.metrics.engine.tracing.signatures import made_from

Refs = tuple[ColumnRef, ColumnRef]
Traced = Definition | str
"""A column's normal form, or the limit that it is past."""

_TOO_DEEP = "is nested too deeply to follow"
_CACHED_DEFINITIONS = 2_000
_LARGE = 500
"""Tracing steps past which it pays to cancel shared models before anything else."""


def _both(refs: Refs, trace: Callable[[ColumnRef], Traced]) -> list[Traced]:
    """Once the first is past a limit, the second is not worth tracing."""
    first = trace(refs[0])
    return [first, first if isinstance(first, str) else trace(refs[1])]


class Comparer:
    def __init__(self, summaries: Summaries) -> None:
        self.summaries, self._limits = summaries, summaries.limits
        self.lineage, self._judge = Lineage(), Judge(self._limits)
        self._lawbook = Lawbook(summaries, self.lineage, self._limits)
        self._definitions: dict[tuple[object, ...], Traced] = {}
        self._as_tables: dict[Node, Stored] = {}
        self.consulted: dict[Fact, None] = {}
        """The facts that could bear on the last comparison."""

    def compare(self, refs: Refs, facts: Sequence[Fact]) -> Comparison | Unknown:
        """An `Unknown` where the pair is past a limit."""
        self.consulted = {}
        plain = _both(refs, self.definition)
        above_shared = cache(lambda: self._above_shared_models(refs, facts))
        is_large = any(isinstance(each, str) or each.unrounded.tracer.steps > _LARGE for each in plain)
        if is_large and self._proven_equal(above_shared()):
            return Comparison(Verdict.CONFORMING)
        result = self._judged(refs, self._obeying(refs, plain, facts))
        if isinstance(result, Unknown) and above_shared():
            above = self._judged(refs, above_shared())
            result = result if self._hides_a_formula(refs, above) else above
        is_open = isinstance(result, Comparison) and result.verdict is Verdict.UNKNOWN and not is_large
        if is_open and (self._proven_equal(above_shared()) or self._proven_by_rewriting(refs, facts)):
            return Comparison(Verdict.CONFORMING)
        return result

    def proves(self, refs: Refs, facts: Sequence[Fact]) -> bool:
        """As `compare`, without the search for rows."""
        return (
            self.proves_at_once(refs, facts)
            or self._proven_equal(self._above_shared_models(refs, facts))
            or self._proven_by_rewriting(refs, facts)
        )

    def proves_at_once(self, refs: Refs, facts: Sequence[Fact]) -> bool:
        return self._proven_equal(self._obeying(refs, _both(refs, self.definition), facts))

    def site(self, ref: ColumnRef) -> Site:
        trace = self.lineage.of(self.summaries.of(ref.model).node, ref.column)
        return trace.site or Place(ref.column, ref.model, "")

    def fingerprint(self, ref: ColumnRef) -> str:
        """Keys aside, no fact enters it: a test that fails one day does not change a definition."""
        try:
            if isinstance(definition := self.definition(ref), Definition):
                with at_most(self._limits.rewritings):
                    return definition.fingerprint
        except (TooComplex, RecursionError):
            pass
        except Exception as error:
            unforeseen(error, ref)
        return digest(f"{self.summaries.of(ref.model).text_digest}{ref.column}")

    def ancestry(self, models: Iterable[str]) -> set[str]:
        """The models and all that they select from."""
        return reached(models, lambda model: self.summaries.of(model).parents)

    def _obeying(
        self,
        refs: Refs,
        plain: list[Traced],
        facts: Sequence[Fact],
        frozen: dict[Node, Stored] | None = None,
        *,
        for_proof: bool = False,
    ) -> list[Traced]:
        """The definitions traced anew under the facts that bear on them, unless they are equal without."""
        terms = [each.unrounded.term for each in plain if isinstance(each, Definition)]
        if not facts or len(terms) < 2:
            return plain
        if self._proven_equal(plain):
            return plain
        laws = self._lawbook.bearing_on(facts, terms, frozen or {})
        if not laws.each:
            return plain
        self.consulted.update(dict.fromkeys(law.fact for law in laws.each))
        return _both(refs, partial(self.definition, frozen=frozen, laws=laws, for_proof=for_proof))

    def _proven_by_rewriting(self, refs: Refs, facts: Sequence[Fact]) -> bool:
        rewritten = _both(refs, partial(self.definition, for_proof=True))
        return self._proven_equal(self._obeying(refs, rewritten, facts, for_proof=True))

    def _roll_up_alike(self, refs: Refs) -> bool:
        """A shared model's average, taken as a stored number, could not be told from a sum of it."""
        ours, theirs = (self.lineage.of(self.summaries.of(ref.model).node, ref.column) for ref in refs)
        is_plain = ours.aggregates | theirs.aggregates <= {"sum", "count"}
        return is_plain or (ours.aggregates, ours.rolls_up_by) == (theirs.aggregates, theirs.rolls_up_by)

    def _hides_a_formula(self, refs: Refs, found: Comparison | Unknown) -> bool:
        """Taken as a table, a shared model no longer says that its `rate` is its `won / total`."""
        if isinstance(found, Unknown) or {Pattern.AGGREGATION, Pattern.SOURCE_TABLE}.isdisjoint(found.patterns):
            return False
        shared = {table.label for table in self._shared_models(refs).values()}
        columns = [(self.summaries.of(ref.model).node, ref.column) for ref in refs]
        ours, theirs = ({each for each in made_from(*column) if each[0] in shared} for column in columns)
        same_origin = len({self.lineage.of(*column).base_columns for column in columns}) == 1
        return any(ref.model in shared for ref in refs) or (ours != theirs and same_origin)

    def _above_shared_models(self, refs: Refs, facts: Sequence[Fact]) -> list[Traced]:
        """What both sides select from cancels out, however involved it is."""
        if not self._roll_up_alike(refs) or not (shared := self._shared_models(refs)):
            return []
        return self._obeying(refs, _both(refs, partial(self.definition, frozen=shared)), facts, shared)

    def _shared_models(self, refs: Refs) -> dict[Node, Stored]:
        """The models upstream of both columns, each as a table."""
        ours, theirs = (self.ancestry([ref.model]) for ref in refs)
        frozen: dict[Node, Stored] = {}
        for name in sorted((ours & theirs) - ({refs[0].model} & {refs[1].model})):
            node = self.summaries.of(name).node
            if node not in self._as_tables:
                table = self._as_tables[node] = Stored(f"model {name}", node.types, label=name)
                for key in self.summaries.keys_of(self.summaries.models[name]):
                    table.add_key(key)
            frozen[node] = self._as_tables[node]
        return frozen

    def _proven_equal(self, definitions: list[Traced]) -> bool:
        if not definitions:
            return False
        ours, theirs = definitions
        try:
            with at_most(self._limits.rewritings):
                return not isinstance(ours, str) and not isinstance(theirs, str) and ours.equals(theirs)
        except (TooComplex, RecursionError):
            return False

    def _judged(self, refs: Refs, definitions: list[Traced]) -> Comparison | Unknown:
        ours, theirs = definitions
        ref, reason = (refs[0], ours) if isinstance(ours, str) else (refs[1], theirs)
        if isinstance(ours, Definition) and isinstance(theirs, Definition):
            try:
                with at_most(self._limits.rewritings):
                    return self._judge.compare(ours, theirs)
            except (TooComplex, RecursionError) as error:
                reason = str(error) if isinstance(error, TooComplex) else _TOO_DEEP
        return Unknown(f"{ref} {reason}.", "Move the steps that both sides need into one shared model.", ref.model)

    def _traced(self, ref: ColumnRef, frozen: dict[Node, Stored] | None, laws: Laws | None, for_proof: bool) -> Traced:
        node, site = self.summaries.of(ref.model).node, self.site(ref)

        def trace(exact: bool) -> Metric:
            tracer = Tracer(self._limits, exact=exact, frozen=frozen, for_proof=for_proof, laws=laws)
            return Metric(node, ref.column, site, self.lineage, tracer)

        try:
            with at_most(self._limits.rewritings):
                return Definition(trace)
        except (TooComplex, RecursionError) as error:
            return str(error) if isinstance(error, TooComplex) else _TOO_DEEP

    def definition(
        self,
        ref: ColumnRef,
        *,
        frozen: dict[Node, Stored] | None = None,
        laws: Laws | None = None,
        for_proof: bool = False,
    ) -> Traced:
        key = ref, frozenset(frozen or ()), for_proof, *(term.id for term in (laws.broken if laws else ()))
        definition = self._definitions.pop(key, None) or self._traced(ref, frozen, laws, for_proof)
        self._definitions[key] = definition
        if len(self._definitions) > _CACHED_DEFINITIONS:
            del self._definitions[next(iter(self._definitions))]
        return definition
