"""An asset for each detector, and `findings`, which gathers what they found."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from custodian_dagster.defs.detector_steps import DetectorSteps
from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.fan_out import fanned_out_asset
from custodian_dagster.defs.late_notes import show_roots
from custodian_dagster.defs.summaries import summary
from custodian_dagster.defs.wiring import CENSUS, FINDINGS, REPORT, Wiring
from custodian_dagster.detection.causes.folding import fold_run, open_faults
from custodian_dagster.detection.collect import collect_findings, with_owner_names
from custodian_dagster.detection.detector import Detector
from custodian_dagster.detection.recent_decisions import as_decided
from custodian_dagster.detection.shards import Sharding
from custodian_dagster.detectors.registry import all_detectors, ownership
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Findings, Severity
from custodian_dagster.narration.findings import narrate
from custodian_dagster.render.commands import program, with_program
from custodian_dagster.render.links import entity_link
from custodian_dagster.render.section import Subject
from custodian_dagster.reporting.headlines import findings_headline
from custodian_dagster.status.recording import record_causes


def detector_asset(wiring: Wiring, detector: Detector[Any]) -> dg.AssetsDefinition:
    steps = DetectorSteps(wiring, detector)
    if isinstance(detector.detect, Sharding):
        return fanned_out_asset(steps, detector.detect)

    @wiring.asset(
        detector.asset,
        "detectors",
        description=detector.description,
        kinds=set(detector.kinds),
        ins=steps.inputs,
        deps=steps.waits_for,
        check_specs=steps.check_specs,
    )
    def detect(context: dg.AssetExecutionContext, estate: Estate, **results: Any) -> Iterator[Any]:
        with clear_failures():
            verdict = steps.verdict(context, estate, steps.begin(context, results))
        yield dg.MaterializeResult(value=verdict.result, metadata=verdict.metadata, check_results=verdict.checks)

    return detect


def findings_asset(wiring: Wiring) -> dg.AssetsDefinition:
    @wiring.asset(
        FINDINGS,
        "actions",
        description="One row for each cause that needs a person, from whichever detectors the run has.",
        kinds={"python"},
        ins={"estate": dg.AssetIn(wiring.key(CENSUS)), **wiring.detector_inputs()},
    )
    def findings(context: dg.AssetExecutionContext, estate: Estate, **results: Any) -> dg.MaterializeResult[Findings]:
        judgements = [results[name].judgement for name in all_detectors() if results[name] is not None]
        if not judgements:
            raise dg.Failure("No detector has a result for this day. Materialize one first, or run the daily job.")
        with clear_failures():
            run = context.resources.custodian.run(context)
            known = open_faults(run.state)
            judgements = fold_run([as_decided(judgement, run.state) for judgement in judgements], estate, run)
            record_causes(estate, run)
            found = with_owner_names(collect_findings(judgements, estate, run.now, ownership()), run.owner_names)
            found = narrate(found, estate, run)
        show_roots(context, wiring, Subject(run.settings, estate), found.rows, known)
        called = program(run.settings)
        rows = [
            [
                each.severity,
                each.detector,
                entity_link(run.settings, each.title, each.urn),
                with_program(each.next_step, called),
            ]
            for each in found.rows
        ]
        header, headline = ["Severity", "Detector", "Finding", "Next step"], findings_headline(found, estate)
        ran = [judgement.detector for judgement in judgements]
        limits = [*[", ".join(ran)] * (len(ran) < len(all_detectors())), *[run.scope_text] * run.is_scoped]
        # The hourly run is nearly always the latest, and must not pass for the whole day or dent its plots.
        if limits:
            headline += f" This run judged only {'; '.join(limits)}. {REPORT} has the last daily run."
        counts = {each.value: sum(row.severity is each for row in found.rows) for each in reversed(Severity)}
        metadata: dict[str, Any] = {
            **summary(headline, header, rows),
            **({} if limits else counts),
            "dagster/row_count": len(rows),
        }
        return dg.MaterializeResult(value=found, metadata=metadata)

    return findings
