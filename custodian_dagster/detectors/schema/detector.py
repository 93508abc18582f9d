"""Schema changes from end to end: compare with the baselines, find the roots, and keep the baselines up to date."""

from custodian_dagster.detection.detector import Detector
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.schema.findings import NAME
from custodian_dagster.detectors.schema.model import SchemaResult
from custodian_dagster.detectors.schema.review import SchemaReview
from custodian_dagster.model.estate import Estate


def run_schema(estate: Estate, run: Run) -> SchemaResult:
    review = SchemaReview(estate, run, run.in_scope(estate))
    result = review.result()
    review.save_baselines(replace=run.may_move_baseline(NAME))
    return result


DETECTOR = Detector(
    name="schema",
    title="Schemas",
    asset="schema_changes",
    description="One row for each column that differs from its dataset's baseline, with where a break began.",
    result=SchemaResult,
    detect=run_schema,
)
