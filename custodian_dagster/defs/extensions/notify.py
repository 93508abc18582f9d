"""The job behind `custodian notify`, and its optional schedule."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from custodian_dagster.alerts import notify
from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.single_step import single_step, single_step_job
from custodian_dagster.defs.summaries import summary
from custodian_dagster.defs.wiring import Wiring
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.errors import CustodianError
from custodian_dagster.model.text import counted

JOB, OP = "custodian_notify", "notify_owners"
HEADER = ("Owner", "Has", "Addresses", "Mail")


class NotifyConfig(dg.Config):
    send: bool = Field(default=False, description="Mail the digests. Otherwise they are only saved as files.")
    owners: list[str] = Field(default=[], description="Only these owners, by name, id or urn, or `unowned`.")


def dispatch_rows(notified: notify.Notified) -> list[list[object]]:
    return [
        [row.digest.name, row.digest.summary, ", ".join(row.digest.addresses) or "none known", row.outcome]
        for row in notified.rows
    ]


@single_step
def notify_owners(context: dg.OpExecutionContext, config: NotifyConfig) -> Iterator[Any]:
    """Makes each owner's digest of incidents, staged tables and divergent metrics, and mails it if asked."""
    assets = [detector.asset for detector in all_detectors().values()]
    with clear_failures():
        notified = notify.notify_owners(
            context.resources.custodian.run(context), assets, config.owners, send=config.send
        )
        headline = " ".join([f"{counted(len(notified.rows), 'digest')}.", *notified.notices])
        yield dg.Output(notified, metadata=summary(headline, HEADER, dispatch_rows(notified)))
        if notified.problems:
            raise CustodianError("\n".join([*notified.problems, "Sending again mails only those who were missed."]))


def notify_job(wiring: Wiring) -> dg.JobDefinition:
    return single_step_job(wiring, JOB, notify_owners, has_options=False)


def definitions(wiring: Wiring) -> dg.Definitions:
    job, settings = notify_job(wiring), wiring.settings
    if not settings.mail.schedule:
        return dg.Definitions(jobs=[job])
    schedule = dg.ScheduleDefinition(
        name="custodian_notify_schedule",
        job_name=JOB,
        cron_schedule=settings.mail.schedule,
        execution_timezone=settings.timezone,
        run_config={"ops": {OP: {"config": {"send": True}}}},
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Mails each owner's digest.",
    )
    return dg.Definitions(jobs=[job], schedules=[schedule])
