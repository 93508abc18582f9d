"""A set of models whose columns can be described and compared."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from custodian_dagster.metrics.engine.comparing import Comparer, Refs
from custodian_dagster.metrics.engine.explaining.quoting import filters_of
from custodian_dagster.metrics.engine.faults import REPORT_IT, unforeseen
from custodian_dagster.metrics.engine.grounds import Pair
from custodian_dagster.metrics.engine.inputs import Limits, Model, Table
from custodian_dagster.metrics.engine.planning.plan import WHOLE_ROW, Export, Openness
from custodian_dagster.metrics.engine.planning.relations import parse_name
from custodian_dagster.metrics.engine.planning.sqltypes import UNTYPED
from custodian_dagster.metrics.engine.planning.summaries import Keys, Summaries, failure
from custodian_dagster.metrics.engine.results import (
    ColumnFacts,
    ColumnRef,
    Comparison,
    Fact,
    Fragment,
    Unknown,
    Verdict,
)
from custodian_dagster.metrics.engine.tracing.breakdowns import Breakdown, has_filters
from custodian_dagster.metrics.engine.tracing.signatures import made_from

_KINDS = {"int": "number", "number": "number", "date": "time", "timestamp": "time", "text": "text", "bool": "boolean"}


class Project:
    """Models are read when first asked about, and once. Not safe to share between threads."""

    def __init__(
        self,
        models: Iterable[Model],
        tables: Iterable[Table] = (),
        *,
        keys: Keys | None = None,
        limits: Limits | None = None,
        facts: Iterable[Fact] = (),
        trust_references: bool = False,
    ) -> None:
        """`keys` and `facts` add to those of the models and tables, by name.

        With `trust_references`, a join along a reference that can lose only rows with a NULL there is UNKNOWN, not
        DIVERGENT. That suits facts from tests, where the lack of a `not_null` test does not say that NULLs occur.
        """
        self._summaries = Summaries(models, tables, keys or {}, limits or Limits(), facts)
        self._comparer, self._trust_references = Comparer(self._summaries), trust_references
        self._lineage = self._comparer.lineage
        self._decided: dict[Refs, tuple[Pair, Comparison]] = {}
        self._past_limits = Counter[tuple[str, str]]()
        self._problems: dict[str, Unknown | None] = {}

    def problem(self, model: str) -> Unknown | None:
        """Why the model could not be read."""
        if model not in self._problems:
            summary = self._summaries.of(model)
            self._problems[model] = summary.problem
            try:
                for column in summary.node.types:
                    self._lineage.of(summary.node, column)
            except Exception as error:
                self._problems[model] = failure(model, error)
        return self._problems[model]

    def plan(self, model: str) -> Export:
        return self._summaries.of(model).node

    def parents(self, model: str) -> tuple[str, ...]:
        return self._summaries.of(model).parents

    def tables(self, model: str) -> tuple[str, ...]:
        return self._summaries.of(model).tables

    def resolve(self, relation: str, *, within: str | None = None) -> Model | Table | None:
        """None for a name that is unknown or ambiguous."""
        found = self._summaries.directory.find(parse_name(relation), self._summaries.models.get(within or ""))
        return found[0] if len(found) == 1 else None

    def keys_of(self, name: str) -> tuple[tuple[str, ...], ...]:
        summaries = self._summaries
        return summaries.keys_of(
            summaries.models.get(name) or summaries.listed.get(name) or self.resolve(name) or Table(name)
        )

    def facts_of(self, name: str) -> tuple[Fact, ...]:
        """What is asserted of a model or table besides its keys."""
        return self._summaries.facts_of(self._summaries.relation(name) or self.resolve(name) or Table(name))

    def columns(self, model: str) -> tuple[str, ...]:
        summary = self._summaries.of(model)
        return () if self.problem(model) else tuple(name for name in summary.node.types if name != WHOLE_ROW)

    def column(self, model: str, column: str) -> ColumnFacts:
        ref = ColumnRef(model, column.lower())
        if self._missing(ref):
            raise KeyError(str(ref))
        node = self._summaries.of(model).node
        trace = self._lineage.of(node, ref.column)
        return ColumnFacts(
            ref,
            is_measure=bool(trace.aggregates),
            kind=_KINDS.get(node.types.get(ref.column, UNTYPED).kind, "unknown"),
            base_columns=trace.base_columns,
            aggregates=tuple(sorted(trace.aggregates)),
            windowed=trace.windowed,
            origin=trace.origin,
            find_expression=self._comparer.site(ref).fragment,
            find_fingerprint=lambda: self._comparer.fingerprint(ref),
        )

    def grain(self, ref: ColumnRef) -> set[tuple[str, str]]:
        """The table columns by which an aggregate is grouped."""
        group = self._lineage.of(self.plan(ref.model), ref.column).group
        return {each for key in group.by for each in self._lineage.of(group, key).base_columns} if group else set()

    def breakdown(self, ref: ColumnRef) -> Breakdown:
        return Breakdown(self.plan(ref.model), ref.column)

    def has_filters(self, model: str) -> bool:
        """Whether its own SQL has a condition that chooses rows."""
        return has_filters(self.plan(model))

    def parts(self, ref: ColumnRef) -> frozenset[ColumnRef]:
        """The columns of other models that a UNION stacks to give it."""
        return self._lineage.of(self.plan(ref.model), ref.column).parts

    def made_from(self, ref: ColumnRef) -> set[ColumnRef]:
        return {ColumnRef(*each) for each in made_from(self.plan(ref.model), ref.column)}

    def filters(self, ref: ColumnRef) -> tuple[Fragment, ...]:
        """The conditions that choose the column's rows. Empty for one that cannot be traced."""
        try:
            definition = "" if self._missing(ref) else self._comparer.definition(ref)
            return () if isinstance(definition, str) else filters_of(definition.unrounded)
        except Exception as error:
            unforeseen(error, ref)
            return ()

    def compare(
        self, canonical: ColumnRef, candidate: ColumnRef, *, patience: int | None = None, name_facts: bool = False
    ) -> Comparison:
        """With `patience`, two models are given up once that many of their pairs in a row were past a limit.

        `name_facts` fills in `Comparison.facts`, which takes several comparisons more.
        """
        refs = (
            ColumnRef(canonical.model, canonical.column.lower()),
            ColumnRef(candidate.model, candidate.column.lower()),
        )
        if unknowns := tuple(dict.fromkeys(filter(None, map(self._missing, refs)))):
            return Comparison(Verdict.UNKNOWN, unknowns=unknowns)
        if refs[0] == refs[1]:
            return Comparison(Verdict.CONFORMING)
        try:
            return self._compare(refs, patience, name_facts)
        except Exception as error:
            both = f"{refs[0]} and {refs[1]}"
            reason = f"{both} could not be compared: {unforeseen(error, both)}."
            return Comparison(Verdict.UNKNOWN, unknowns=(Unknown(reason, REPORT_IT, refs[1].model),))

    def _compare(self, refs: Refs, patience: int | None, name_facts: bool) -> Comparison:
        models = refs[0].model, refs[1].model
        if patience is not None and self._past_limits[models] >= patience:
            reason = f"Not tried, since other columns of {models[0]} and {models[1]} were too involved to compare."
            return Comparison(Verdict.UNKNOWN, unknowns=(Unknown(reason, "Declare the metric.", models[1]),))
        if name_facts and refs in self._decided:
            pair, known = self._decided[refs]
            return replace(known, facts=pair.grounds(known))
        failures = self._past_limits.pop(models, 0)
        pair = Pair(self._comparer, refs)
        result = pair.decide(trust_references=self._trust_references)
        if isinstance(result, Unknown):
            self._past_limits[models] = failures + 1
            return Comparison(Verdict.UNKNOWN, unknowns=(result,))
        self._decided[refs] = pair, result
        return replace(result, facts=pair.grounds(result)) if name_facts else result

    def uses_facts(self, canonical: ColumnRef, candidate: ColumnRef) -> bool:
        """Whether any fact but a key came into play when the two were compared."""
        return (canonical, candidate) in self._decided and self._decided[canonical, candidate][0].uses_facts

    def _missing(self, ref: ColumnRef) -> Unknown | None:
        if ref.model not in self._summaries.models:
            return Unknown(f"There is no model named {ref.model}.", "Check the model's name.", ref.model)
        summary, problem = self._summaries.of(ref.model), self.problem(ref.model)
        if problem or ref.column in summary.node.types or summary.node.openness == Openness.OPEN:
            return problem
        names = ", ".join(list(summary.node.types)[:12]) + ", …" * (len(summary.node.types) > 12)
        return Unknown(f"{ref.model} has no column {ref.column}.", f"Name one of its columns: {names}.", ref.model)
