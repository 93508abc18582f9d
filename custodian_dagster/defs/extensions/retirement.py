"""The `custodian_approve` job. It has no schedule and no sensor: only a person launches it."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from custodian_dagster.catalog.protocol import Catalog
from custodian_dagster.defs.deciding import NAME, TABLES, carry_out, decision_job
from custodian_dagster.defs.single_step import single_step
from custodian_dagster.defs.wiring import Wiring, is_automated
from custodian_dagster.detection.run import Run
from custodian_dagster.model.errors import Refused
from custodian_dagster.retirement.approval import approve
from custodian_dagster.retirement.review import Decided

JOB = "custodian_approve"


class ApproveConfig(dg.Config):
    tables: list[str] = Field(description=f"The staged tables to retire. {TABLES}")
    approver: str = Field(description=NAME)
    notice: str = Field(default="", description="The time until removal, such as 45d. By default retirement.notice.")
    replacement: str = Field(default="", description="The table that readers should use instead.")
    why: str = Field(default="", description="Your own words, added to the evidence in the deprecation's note.")


@single_step
def approve_tables(context: dg.OpExecutionContext, config: ApproveConfig) -> Iterator[Any]:
    """Judges staged tables again from a fresh census, and deprecates them if they are all still candidates."""

    def decide(run: Run, catalog: Catalog) -> Decided:
        # Another team's schedule or sensor can name this job once the definitions are merged.
        if is_automated(context.run):
            raise Refused("Nothing was approved: a schedule or a sensor launched this run, and only a person retires.")
        terms = {"notice": config.notice, "replacement": config.replacement, "why": config.why}
        return approve(run, catalog, config.tables, config.approver, **terms)

    yield from carry_out(context, decide)


def definitions(wiring: Wiring) -> dg.Definitions:
    return dg.Definitions(jobs=[decision_job(wiring, JOB, approve_tables)])
