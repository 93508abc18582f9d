"""Each ML model's health, from what freshness, schema and drift found in the tables that it reads."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from custodian_dagster.detection.features import FEATURE_TYPES, ColumnLineage
from custodian_dagster.detectors.drift.model.verdicts import DriftRow, DriftState, Health, ModelHealth
from custodian_dagster.detectors.freshness.model.verdicts import FreshnessRow, State
from custodian_dagster.detectors.schema.model import SchemaResult
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding


class _Notes(NamedTuple):
    problems: list[str]
    gaps: list[str]

    @property
    def health(self) -> Health:
        return Health.FAILING if self.problems else Health.UNKNOWN if self.gaps else Health.HEALTHY


class _Inputs(NamedTuple):
    model: str
    direct: list[str]
    """The tables that its features and training jobs read."""
    upstream: list[str]
    features: list[str]


class HealthJudge:
    """A result is None if its detector was not in the run."""

    def __init__(
        self,
        estate: Estate,
        scope: frozenset[str],
        freshness: Sequence[FreshnessRow] | None,
        schema: SchemaResult | None,
        drift: Sequence[DriftRow],
        drift_findings: Sequence[Finding],
    ) -> None:
        self._estate, self._scope, self._columns = estate, scope, ColumnLineage(estate)
        self._freshness = None if freshness is None else {row.urn: row for row in freshness}
        self._schema, self._drift_findings = schema, drift_findings
        self._drift: dict[str | None, list[DriftRow]] = defaultdict(list)
        for row in drift:
            self._drift[row.urn].append(row)

    def judge(self, models: Iterable[Entity]) -> tuple[ModelHealth, ...]:
        """Worst first."""
        return tuple(sorted(map(self._one, models), key=lambda each: (list(Health).index(each.state), each.name)))

    def _one(self, model: Entity) -> ModelHealth:
        inputs = self._inputs(model.urn)
        parts = [self._freshness_notes(inputs), self._schema_notes(inputs), self._drift_notes(inputs)]
        shared = [f"{self._estate.name(urn)} is outside the scope" for urn in inputs.direct if urn not in self._scope]
        shared += [] if inputs.direct else ["the catalogue has no lineage from a table to this model"]
        shared += [] if self._estate.coverage.complete else ["the census is partial"]
        parts = [_Notes(part.problems, [*shared, *part.gaps]) for part in parts]
        whole = _Notes(
            *([*dict.fromkeys(line for lines in side for line in lines)] for side in zip(*parts, strict=True))
        )
        freshness, schema, drift = (part.health for part in parts)
        notes = tuple(inputs.direct), tuple(whole.problems), tuple(whole.gaps)
        return ModelHealth(model.urn, model.name, whole.health, freshness, schema, drift, *notes)

    def _inputs(self, model: str) -> _Inputs:
        lineage, entities = self._estate.lineage, self._estate.entities
        reached = [model]
        for urn in reached:
            if entities[urn].type != "dataset":
                reached += [
                    other
                    for other in dict.fromkeys(map(lineage.primary, lineage.producers(urn)))
                    if other not in reached
                ]
        upstream = dict.fromkeys(
            lineage.primary(urn) for urn in lineage.upstream(model) if entities[urn].type == "dataset"
        )
        return _Inputs(
            model,
            [urn for urn in reached if entities[urn].type == "dataset"],
            list(upstream),
            [urn for urn in reached if entities[urn].type in FEATURE_TYPES],
        )

    def _freshness_notes(self, inputs: _Inputs) -> _Notes:
        if self._freshness is None:
            return _Notes([], ["freshness was not part of this run"])
        rows = {urn: row for urn in inputs.upstream if (row := self._freshness.get(urn))}
        gaps = [
            f"{row.target}: {row.evidence}"
            for urn in inputs.direct
            if (row := rows.get(urn)) and row.state in (State.UNCOVERED, State.UNMEASURED)
        ]
        gaps += [
            f"{self._estate.name(urn)} was not measured"
            for urn in inputs.direct
            if urn in self._scope and urn not in rows
        ]
        return _Notes([f"{row.target} is stale" for row in rows.values() if row.state is State.STALE], gaps)

    def _schema_notes(self, inputs: _Inputs) -> _Notes:
        if self._schema is None:
            return _Notes([], ["schemas were not part of this run"])
        gaps = [
            f"{self._estate.name(urn)} has no schema in the catalogue"
            for urn in inputs.direct
            if not any(member.columns for member in self._estate.table(urn))
        ]
        return _Notes(_titles(self._schema.judgement.findings, inputs.model), gaps)

    def _drift_notes(self, inputs: _Inputs) -> _Notes:
        gaps = []
        for table in inputs.direct:
            name, rows = self._estate.name(table), self._drift.get(table, [])
            if not rows and table in self._scope:
                gaps.append(f"{name} is not watched for drift: give it a drift rule with a time_column")
            known = [row.column for row in rows if row.column]
            features = {
                urn: column for urn, column in self._columns.features_of(table, known).items() if urn in inputs.features
            }
            watched = {feature for row in rows for feature in row.features}
            gaps += [
                f"feature {self._estate.name(urn)} "
                + ("is not watched" if column else f"has no known column in {name}")
                for urn, column in features.items()
                if known and urn not in watched
            ]
            # A table that is read whole, for training, matters in all its columns.
            relevant = [row for row in rows if not features or not row.column or features.keys() & row.features]
            unjudged = [row for row in relevant if row.state in (DriftState.LEARNING, DriftState.UNMEASURED)]
            shared = len(unjudged) > 1 and len({row.detail for row in unjudged}) == 1
            gaps += [f"{name if shared else row.name}: {row.detail}" for row in unjudged]
        return _Notes(_titles(self._drift_findings, inputs.model), gaps)


def _titles(findings: Iterable[Finding], model: str) -> list[str]:
    return [finding.short_title or finding.title for finding in findings if model in finding.impacted]
