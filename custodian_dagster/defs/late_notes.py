"""Adding to an asset's page what was learnt after it ran: a snooze, or the root of one of its findings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)

from custodian_dagster.defs.wiring import PREFIX_TAG, REPORT, Wiring
from custodian_dagster.detection.causes.sightings import OpenFaults
from custodian_dagster.detection.detector import Check
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.snoozes import Snooze, read_snoozes
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.damage import Symptom
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding
from custodian_dagster.render.section import Subject
from custodian_dagster.reporting.causes import SNOOZED, SYMPTOMS, snoozes_text, symptoms_text
from custodian_dagster.status.board import Board
from custodian_dagster.storage.files import StorageError


def show_snoozes(context: dg.OpExecutionContext, run: Run) -> None:
    """On the report's page, and on those of the detectors that have something to be quiet about."""
    snoozes = [each for each in read_snoozes(run.records) if each.until > run.now]
    prefix, subject = context.job_def.tags.get(PREFIX_TAG, "").split(), Subject(run.settings, Estate((), run.now))
    quieted = _quieted(run, snoozes)
    _add_note(context, dg.AssetKey([*prefix, REPORT]), None, SNOOZED, snoozes_text(subject, snoozes))
    for name, each in all_detectors().items():
        key, text = dg.AssetKey([*prefix, each.asset]), snoozes_text(subject, [it for it in snoozes if it.covers(name)])
        _add_note(context, key, each.check, SNOOZED, text, only_to_update=name not in quieted)


def show_roots(
    context: dg.AssetExecutionContext, wiring: Wiring, subject: Subject, roots: Sequence[Finding], known: OpenFaults
) -> None:
    """A detector runs before the findings are folded, so its page has only the roots that were `known` by then."""
    late: dict[str, list[tuple[Symptom, Finding]]] = defaultdict(list)
    for root in roots:
        for symptom in root.symptoms:
            if not (seen := known.sightings.get(symptom.incident_urn)) or seen.root != root.incident_urn:
                late[symptom.detector].append((symptom, root))
    for name, pairs in late.items():
        detector = all_detectors()[name]
        if (key := wiring.key(detector.asset)) in (context.run.asset_selection or [key]):
            _add_note(context.op_execution_context, key, detector.check, SYMPTOMS, symptoms_text(subject, pairs))


def _quieted(run: Run, snoozes: Sequence[Snooze]) -> set[str]:
    # The snooze is written by now, and a damaged board must not make it look failed.
    with suppress(StorageError):
        if snoozes and (board := Board.open(run.settings)):
            with closing(board.database):
                standings = ((it, *row) for it in snoozes for row in board.of_table([it.urn]))
                return {name for snooze, _, name, standing in standings if standing.faults and snooze.covers(name)}
    return set()


def _add_note(
    context: dg.OpExecutionContext,
    key: dg.AssetKey,
    check: Check[Any] | None,
    label: str,
    text: str,
    *,
    only_to_update: bool = False,
) -> None:
    """A page shows only the last materialization, so that is repeated with the note after its summary."""
    instance, note = context.instance, {label: dg.MetadataValue.md(text)}
    last = next(iter(instance.fetch_materializations(key, 1).records), None)
    if not (last and (made := last.asset_materialization)):
        return
    if made.metadata.get(label) == note[label] or (only_to_update and label not in made.metadata):
        return
    link = {"run": dg.MetadataValue.dagster_run(last.run_id)} if last.run_id else {}
    page = {**dict(list(made.metadata.items())[:1]), **note, **made.metadata, **note, **link}
    said = f"The same result, with a later note: {label}."
    instance.report_runless_asset_event(dg.AssetMaterialization(key, said, page, made.partition, made.tags))
    if check:
        _repeat_check(context, dg.AssetCheckKey(key, check.name), last.storage_id, note)


def _repeat_check(
    context: dg.OpExecutionContext, key: dg.AssetCheckKey, of: int, note: Mapping[str, dg.MarkdownMetadataValue]
) -> None:
    """Dagster takes a check as not run unless its result points at the last materialization."""
    record = context.instance.get_latest_asset_check_evaluation_record(key)
    if not (record and isinstance(result := record.evaluation, dg.AssetCheckEvaluation)):
        return
    if result.target_materialization_data and result.target_materialization_data.storage_id == of:
        (last,) = context.instance.fetch_materializations(key.asset_key, 1).records
        repeated = dg.AssetCheckEvaluation(
            key.asset_key,
            key.name,
            result.passed,
            {**note, **result.metadata, **note},
            Target(storage_id=last.storage_id, run_id=last.run_id, timestamp=last.timestamp),
            result.severity,
            result.description,
            partition=result.partition,
        )
        # Without a run, Dagster can store only one result for a partition.
        context.log_event(repeated)  # type: ignore[arg-type]
