"""The job behind `custodian accept`, which can also be launched from the UI."""

from dataclasses import replace
from datetime import date

import dagster as dg
from pydantic import Field

from custodian_dagster.acceptance import Accepted, accept
from custodian_dagster.defs.deciding import decision_job
from custodian_dagster.defs.refusals import clear_refusals
from custodian_dagster.defs.single_step import single_step
from custodian_dagster.defs.wiring import Wiring
from custodian_dagster.defs.writeback import receipts_metadata
from custodian_dagster.model.acceptance import Acceptance
from custodian_dagster.model.errors import CustodianError, UsageError
from custodian_dagster.reporting.headlines import failed_writes

OP = "accept_as_intended"


class AcceptConfig(dg.Config):
    table: str = Field(default="", description="An urn, or any unambiguous name.")
    by: str = Field(description="Who accepts it.")
    why: str = ""
    only_schema: bool = Field(default=False, description="Accept schema breaks, and leave drift.")
    only_drift: bool = Field(default=False, description="Accept drift, and leave schema breaks.")
    only_volume: bool = Field(default=False, description="Accept a new number of rows, and leave the rest.")
    metric: str = Field(default="", description="Accept the table's difference from this metric instead.")
    columns: list[str] = Field(default=[], description="Only these columns.")
    since: str = Field(default="", description="The first day of the new distribution, such as 2026-03-09.")
    census: bool = Field(default=False, description="Accept a catalogue that has shrunk, in place of a table.")


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text.strip()) if text else None
    except ValueError:
        raise UsageError(f"--since: {text!r} is not a date. Write it as 2026-03-09.") from None


@single_step
def accept_as_intended(context: dg.OpExecutionContext, config: AcceptConfig) -> dg.Output[Accepted]:
    """Takes a schema break, a drift, a volume or a metric's difference as intended, and closes its incident."""
    steward = context.resources.custodian
    with clear_refusals(context):
        kinds = config.only_schema, config.only_drift, config.metric
        only = ["volume"] if config.only_volume else []
        request = Acceptance(config.table, config.by, config.why, *kinds, config.columns, _day(config.since), only)
        accepted = accept(replace(request, census=config.census), steward.run(context), steward.catalog)
        if failures := failed_writes(accepted.receipts):
            listed = "".join(f"\n  {line}" for line in failures[:10])
            raise CustodianError(f"The acceptance did not fully reach the catalogue. Run it again.{listed}")
    metadata = {"accepted": dg.MetadataValue.json(list(accepted.sentences)), **receipts_metadata(accepted.receipts)}
    return dg.Output(accepted, metadata=metadata)


def accept_job(wiring: Wiring) -> dg.JobDefinition:
    return decision_job(wiring, "custodian_accept", accept_as_intended)


def definitions(wiring: Wiring) -> dg.Definitions:
    return dg.Definitions(jobs=[accept_job(wiring)])
