"""The pipelines detector."""

from custodian_dagster.dbt.run_results import SOURCE
from custodian_dagster.detection.detector import Check, Clues, Detected, Detector, Wakes
from custodian_dagster.detection.idle_models import with_idle_models
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.pipelines import view
from custodian_dagster.detectors.pipelines.findings import ERROR, NAME, Ruling
from custodian_dagster.detectors.pipelines.looks import looks
from custodian_dagster.detectors.pipelines.measure.gathering import STATE_KEY, gather
from custodian_dagster.detectors.pipelines.measure.tables import TableFinder
from custodian_dagster.detectors.pipelines.model import RECORD, Onset, PipelinesResult
from custodian_dagster.detectors.pipelines.rules import left_idle
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.investigation import AllClear
from custodian_dagster.model.run_reports import LastBuild, RunKind, RunState
from custodian_dagster.model.text import moment


def detect_pipelines(estate: Estate, run: Run) -> Detected[PipelinesResult]:
    """What is kept is other tools' records and no baseline, so a dry run keeps it too."""
    options, scope = run.settings.pipelines, run.in_scope(estate) if run.is_scoped else None
    finder = TableFinder(estate, options.assets)
    gathered = gather(estate, run, finder)
    ruling = Ruling(estate, gathered.memory.standings, gathered.removed, finder, options, scope)
    judgement = ruling.judgement(run.as_of, (*gathered.problems, *gathered.notices), run.records.typed(RECORD, Onset))
    result = PipelinesResult(ruling.rows(), judgement, gathered.problems)
    builds = (each for each in left_idle(gathered.memory.standings, run.as_of) if each.source == SOURCE)
    idle = {
        urn: LastBuild(each.run_id, each.at, each.key in gathered.removed)
        for each in builds
        for urn in finder(each.tables)
    }
    return Detected(result, {STATE_KEY: gathered.memory} | with_idle_models(run.state, idle))


def _clues(result: PipelinesResult) -> Clues:
    built = (row for row in result.rows if row.kind is RunKind.MODEL and row.state is RunState.SUCCEEDED)
    all_clears = [AllClear(row.urn, f"its last run succeeded at {moment(row.at)}") for row in built if row.urn]
    return Clues(result.judgement.findings, all_clears)


DETECTOR = Detector(
    name=NAME,
    title="Pipelines",
    asset="pipeline_runs",
    echo="was skipped",
    description="One row for each model, test and job: how its last run ended, with its error.",
    result=PipelinesResult,
    detect=detect_pipelines,
    view=view.sections,
    json=view.as_json,
    check=Check("pipelines_succeeded", "The last run of every model, test and job succeeded.", view.failures),
    wakes_on=Wakes(on_failure=True),
    looks=looks,
    clues=_clues,
    # An error can quote the data.
    facts_for_llm=lambda finding: [(label, text) for label, text in finding.facts if label != ERROR],
)
