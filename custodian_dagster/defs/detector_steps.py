"""What a detector's asset does before and after the detector, whether it is one step or many."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

import dagster as dg

from custodian_dagster.dbt.outdated import outdated_notice
from custodian_dagster.defs.dbt import compile_if_outdated
from custodian_dagster.defs.resources import Context
from custodian_dagster.defs.standing_checks import standing_check
from custodian_dagster.defs.summaries import CHECK_LINES, view_metadata
from custodian_dagster.defs.team_runs import TeamRuns
from custodian_dagster.defs.wiring import CENSUS, DBT_MANIFEST, Wiring
from custodian_dagster.detection.causes.folding import open_faults
from custodian_dagster.detection.detector import Detected, Detector
from custodian_dagster.detection.recent_decisions import overtaking, with_decisions
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.snoozes import standing_snoozes, with_snoozes
from custodian_dagster.model.estate import Estate
from custodian_dagster.render.commands import with_shared_program
from custodian_dagster.render.section import Subject
from custodian_dagster.reporting.causes import SNOOZED, Causes, snoozes_text
from custodian_dagster.status.recording import record_result

# A detector judges again when a person decides while it is at work.
_TRIES = 3
_CAUSES_SHOWN = 3


class Verdict(NamedTuple):
    result: Any
    metadata: Mapping[str, Any]
    checks: list[dg.AssetCheckResult]


@dataclass(frozen=True)
class DetectorSteps:
    wiring: Wiring
    detector: Detector[Any]

    @property
    def inputs(self) -> dict[str, dg.AssetIn]:
        earlier = {name: each for name, each in self.wiring.detector_inputs().items() if name in self.detector.after}
        return {"estate": dg.AssetIn(self.wiring.key(CENSUS)), **earlier}

    @property
    def waits_for(self) -> list[dg.AssetKey]:
        reads_manifest = self.wiring.settings.dbt.project_dir and self.detector.reads_manifest
        return [self.wiring.key(DBT_MANIFEST)] if reads_manifest else []

    @property
    def check_specs(self) -> list[dg.AssetCheckSpec]:
        check = self.detector.check
        return [self.wiring.check_spec(check.name, self.detector.asset, check.description)] if check else []

    def begin(self, context: Context, earlier: Mapping[str, Any]) -> Run:
        run: Run = context.resources.custodian.run(context)
        run.progress(f"Running {self.detector.name}", 0, None)
        # The manifest is a file in the project, and `dbt_manifest` may have compiled it on another machine.
        if run.settings.dbt.project_dir and run.settings.deployment.lock_url and self.detector.reads_manifest:
            compile_if_outdated(run.settings, run.progress)
        team_runs = TeamRuns(context.instance, run.settings, self.wiring.own_keys)
        found = {name: result for name, result in earlier.items() if result is not None}
        return replace(run, earlier=found, read_orchestrator=team_runs)

    def judge(self, detect: Callable[[], Any], estate: Estate, run: Run) -> Verdict:
        """`verdict` as the first release offered it, when `detect` gave a bare result."""

        def conclude(*_: object) -> Detected[Any]:
            return found if isinstance(found := detect(), Detected) else Detected(found)

        return self.verdict(dg.OpExecutionContext.get(), estate, run, conclude)

    def verdict(
        self, context: Context, estate: Estate, run: Run, conclude: Callable[[Estate, Run], Detected[Any]] | None = None
    ) -> Verdict:
        for _ in range(_TRIES):
            # A copy reads the records anew.
            began, run = datetime.now(UTC), replace(run)
            estate = with_decisions(estate, run)
            result = self.detector.run(estate, run, conclude)
            judgement = replace(with_snoozes(result.judgement, estate, run), started_at=run.now, decided_until=began)
            if not overtaking(judgement, run.state):
                break
        if self.detector.reads_manifest and (notice := outdated_notice(run.settings)):
            judgement = replace(judgement, notices=(*judgement.notices, notice))
        result = replace(result, judgement=with_shared_program(judgement, run.settings))
        run.owner_names.of([owner for each in judgement.findings for owner in each.owners])
        record_result(self.detector, result, estate, run)
        causes = self._causes(result, estate, run)
        entries = causes.entries(_CAUSES_SHOWN)
        if causes.snoozes:
            entries = {SNOOZED: snoozes_text(causes.subject, causes.snoozes), **entries}
        sections = self.detector.view(result, causes.subject)
        metadata = {**view_metadata(sections, entries), "dagster/row_count": len(result.rows)}
        if run.is_scoped:
            metadata["scope"] = run.scope_text
        return Verdict(result, metadata, self._checks(context, result, causes, run))

    def _causes(self, result: Any, estate: Estate, run: Run) -> Causes:
        name, findings = self.detector.name, result.judgement.findings
        seen = open_faults(run.state).sightings if any(each.damage for each in findings) else {}
        return Causes(
            Subject(run.settings, estate, owner_name=run.owner_names.for_view(result.rows, estate)),
            findings,
            {name: self.detector.echoes(result)},
            [each for each in standing_snoozes(run, findings) if each.covers(name)],
            {key: seen[each.root].finding for key, each in seen.items() if each.root and each.root in seen},
        )

    def _checks(self, context: Context, result: Any, causes: Causes, run: Run) -> list[dg.AssetCheckResult]:
        if (check := self.detector.check) is None:
            return []
        estate = causes.subject.estate
        found = check.failures(result, estate)
        failures, shown = (
            [each.text for each in found],
            {each.text: causes.failure(each) for each in found[:CHECK_LINES]},
        )
        if not failures and not estate.coverage.complete:
            failures = ["The census is partial, so there is no all-clear."]
        key, passed = self.check_specs[0].key, "Nothing that was judged fails it."
        severity = dg.AssetCheckSeverity.WARN
        scoped = bool(run.scope)
        return [standing_check(context, key, failures, severity, passed, as_of=run.as_of, scoped=scoped, shown=shown)]
