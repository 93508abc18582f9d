"""What the jobs for people's decisions share."""

from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from custodian_dagster.catalog.protocol import Catalog
from custodian_dagster.defs.refusals import clear_refusals
from custodian_dagster.defs.resources import Steward
from custodian_dagster.defs.single_step import single_step_job
from custodian_dagster.defs.summaries import summary
from custodian_dagster.defs.wiring import PREFIX_TAG, Wiring
from custodian_dagster.defs.writeback import receipts_metadata
from custodian_dagster.detection.run import Run
from custodian_dagster.model.errors import CustodianError
from custodian_dagster.reporting.headlines import failed_writes
from custodian_dagster.retirement.review import Decided

TABLES = "Urns, or any names that are unambiguous, such as [shop.orders_old]."
NAME = "Your DataHub user name. Dagster has no login, so it is taken on trust."
_FAILURES_SHOWN = 10


def decision_job(wiring: Wiring, name: str, op: dg.OpDefinition) -> dg.JobDefinition:
    # A refusal must stand: an automatic retry would be a decision that no person made.
    tags = {"dagster/max_retries": "0"} | ({PREFIX_TAG: " ".join(wiring.key_prefix)} if wiring.key_prefix else {})
    return single_step_job(wiring, name, op, has_options=False, tags=tags)


def carry_out(context: dg.OpExecutionContext, decide: Callable[[Run, Catalog], Decided]) -> Iterator[Any]:
    """Keeps the receipts even when a write failed, and then fails the run."""
    steward: Steward = context.resources.custodian
    with clear_refusals(context):
        decided = decide(steward.run(context), steward.catalog)
    outcome = summary(" ".join(filter(None, [*decided.lines, decided.problem])), key="outcome")
    yield dg.Output(decided, metadata={**outcome, **receipts_metadata(decided.receipts)})
    # Last, since a run's page opens at the end of its log.
    for line in decided.lines:
        context.log.info(line)
    for notice in decided.receipts.notices:
        context.log.warning(notice)
    if decided.problem:
        failures = [f"  readback failed: {line}" for line in failed_writes(decided.receipts)[:_FAILURES_SHOWN]]
        with clear_refusals(context):
            raise CustodianError("\n".join([decided.problem, *failures]))
