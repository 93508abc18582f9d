"""The schema detector."""

from custodian_dagster.detection.detector import Check, Clues, Detected, Detector, Wakes
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.schema import view
from custodian_dagster.detectors.schema.findings import NAME
from custodian_dagster.detectors.schema.looks import looks
from custodian_dagster.detectors.schema.model import SchemaResult
from custodian_dagster.detectors.schema.review import SchemaReview
from custodian_dagster.model.acceptance import Acceptance, Taken
from custodian_dagster.model.estate import Estate


def detect_schema(estate: Estate, run: Run) -> Detected[SchemaResult]:
    review = SchemaReview(estate, run, run.in_scope(estate))
    return Detected(review.result(), review.to_keep(replace=run.may_move_baseline(NAME)))


def _accept(request: Acceptance, estate: Estate, run: Run) -> Taken | None:
    if not (request.schema or request.is_for_all):
        return None
    table = estate.resolve(request.table).urn
    review = SchemaReview(estate, run, frozenset())
    if not (taken := review.accept(table, request.signature, request.columns)):
        return Taken("schema break")
    sentences = [f"{estate.label(urn)}: {change.column} {change.detail}." for urn, change in taken]
    return Taken("schema break", review.result().judgement, sentences, review.to_keep(replace=True))


DETECTOR = Detector(
    name="schema",
    title="Schemas",
    asset="schema_changes",
    echo="has a changed schema",
    description="One row for each column that differs from its dataset's baseline, with where a break began.",
    result=SchemaResult,
    detect=detect_schema,
    view=view.sections,
    json=view.as_json,
    check=Check("schemas_stable", "No column is removed, renamed or incompatibly retyped.", view.failures),
    wakes_on=Wakes(
        frozenset(("dataset", aspect) for aspect in ("status", "schemaMetadata", "siblings")),
        on_gap=True,
        on_failure=True,
    ),
    accept=_accept,
    looks=looks,
    clues=lambda result: Clues(result.judgement.findings),
    facts_for_llm=lambda finding: finding.facts,
)
