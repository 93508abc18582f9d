"""The `catalog_writeback` asset: one op plans, the next applies and reads back."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from custodian_dagster.catalog.protocol import Catalog
from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.parquet_io import IO_MANAGER
from custodian_dagster.defs.resources import RESOURCE, Steward
from custodian_dagster.defs.standing_checks import standing_check
from custodian_dagster.defs.summaries import summary
from custodian_dagster.defs.wiring import FINDINGS, WRITEBACK, Wiring
from custodian_dagster.detection.recent_decisions import all_as_decided
from custodian_dagster.detection.run import Run
from custodian_dagster.model.findings import Findings
from custodian_dagster.model.writes import Outcome, Plan, Receipts
from custodian_dagster.reporting.headlines import failed_writes, writes_headline
from custodian_dagster.reporting.receipts import ranked_receipts
from custodian_dagster.storage.lock import writer_lock
from custodian_dagster.writeback.apply import preview, write_findings
from custodian_dagster.writeback.plan import plan_writes

CHECK = "readback_verified"


def writeback_asset(wiring: Wiring) -> dg.AssetsDefinition:
    @dg.op(out=dg.Out(io_manager_key=IO_MANAGER), required_resource_keys={RESOURCE})
    def plan_catalog_writes(context: dg.OpExecutionContext, findings: Findings) -> dg.Output[Plan]:
        """Compares the wanted state with the catalogue's primary store."""
        with clear_failures():
            run = context.resources.custodian.run(context)
            run.progress("Planning writes", 0, None)
            findings = all_as_decided(findings, run.state)
            plan = plan_writes(findings, run.catalog, run.state, run.settings.daily_limits, datetime.now(UTC))
        return dg.Output(plan, metadata={"changes": len(plan.rows)})

    @dg.op(
        out={"receipts": dg.Out(io_manager_key=IO_MANAGER), "check": dg.Out(dg.Nothing)},
        required_resource_keys={RESOURCE},
    )
    def apply_catalog_writes(context: dg.OpExecutionContext, findings: Findings, plan: Plan) -> Iterator[Any]:
        """Writes the plan in batches and reads each change back, unless this is a dry run."""
        steward: Steward = context.resources.custodian
        with clear_failures():
            run = steward.run(context)
            run.progress("Writing and reading back", 0, None)
            receipts = _write(findings, plan, steward.catalog, run) if run.write else preview(plan)
        for notice in receipts.notices:
            context.log.warning(notice)
        yield dg.Output(receipts, "receipts", metadata=receipts_metadata(receipts))
        failures, passed = failed_writes(receipts), writes_headline(receipts)
        severity = dg.AssetCheckSeverity.ERROR
        yield standing_check(context, spec.key, failures, severity, passed, as_of=run.as_of, scoped=bool(run.scope))

    spec = wiring.check_spec(CHECK, WRITEBACK, "Every write is found in the catalogue's primary store.")

    @dg.graph_asset(
        key=wiring.key(WRITEBACK),
        group_name="custodian_actions",
        partitions_def=wiring.partitions,
        description="One receipt for each change to the catalogue, with its readback. A dry run shows the same plan.",
        kinds={"datahub"},
        ins={"findings": dg.AssetIn(wiring.key(FINDINGS))},
        check_specs=[spec],
    )
    def catalog_writeback(findings: Findings) -> Any:
        receipts, check = apply_catalog_writes(findings, plan_catalog_writes(findings))
        return {"result": receipts, spec.get_python_identifier(): check}

    return catalog_writeback


def _write(findings: Findings, plan: Plan, catalog: Catalog, run: Run) -> Receipts:
    # Whoever holds the lock until now may be deciding.
    with writer_lock(run.settings):
        return write_findings(all_as_decided(findings, run.state), catalog, run.state, run.settings, plan)


def receipts_metadata(receipts: Receipts) -> dict[str, Any]:
    ranked = ranked_receipts(receipts)
    rows = [[each.outcome, each.name, each.summary, each.problem] for each in ranked]
    return {
        **summary(
            " ".join([writes_headline(receipts), *receipts.notices]), ["Outcome", "Entity", "Change", "Problem"], rows
        ),
        "planned": len(rows),
        "verified": len(receipts.having(Outcome.VERIFIED)),
        "failed": len(receipts.having(Outcome.FAILED)),
        "dagster/row_count": len(rows),
    }
