"""The job that drafts descriptions."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from custodian_dagster.defs.extensions.investigation import fail_unless_whole
from custodian_dagster.defs.refusals import clear_refusals
from custodian_dagster.defs.single_step import single_step, single_step_job
from custodian_dagster.defs.summaries import summary
from custodian_dagster.defs.wiring import Wiring
from custodian_dagster.defs.writeback import receipts_metadata
from custodian_dagster.model.errors import UsageError

JOB, STEP = "custodian_explain", "explain"


class ExplainConfig(dg.Config):
    tables: list[str] = Field(default=[], description="Urns or names. By default, the undocumented in scope.")
    limit: int = Field(default=200, description="The most drafts in a run that names no table.")


@single_step
def explain(context: dg.OpExecutionContext, config: ExplainConfig) -> Iterator[Any]:
    """Drafts descriptions from schemas, SQL and lineage. With `write`, saves them as marked drafts."""
    from custodian_dagster.investigation import descriptions

    steward = context.resources.custodian
    with clear_refusals(context):
        if config.limit < 1:
            raise UsageError(f"The limit is {config.limit}. Give 1 or more.")
        done = descriptions.explain(steward.run(context), steward.catalog, config.tables, config.limit)
    rows = [[each.name, each.by_llm or "template", each.text] for each in done.rows]
    metadata = {
        **summary(" ".join([done.headline, *done.skipped]), ["Table", "By", "Draft"], rows, key="drafts"),
        **receipts_metadata(done.receipts),
        **({"model": str(done.usage), "tokens": done.usage.tokens} if done.usage else {}),
    }
    yield dg.Output(done, metadata=metadata)
    fail_unless_whole(done.receipts, done.gaps)


def explain_job(wiring: Wiring) -> dg.JobDefinition:
    return single_step_job(wiring, JOB, explain, has_options=True)


def definitions(wiring: Wiring) -> dg.Definitions:
    return dg.Definitions(jobs=[explain_job(wiring)])
