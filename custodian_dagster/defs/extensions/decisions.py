"""The jobs for people's other decisions: reject, restore, snooze and purge."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from custodian_dagster.catalog.protocol import Catalog
from custodian_dagster.defs.deciding import NAME, TABLES, carry_out, decision_job
from custodian_dagster.defs.late_notes import show_snoozes
from custodian_dagster.defs.single_step import single_step
from custodian_dagster.defs.wiring import Wiring
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.registry import DETECTORS
from custodian_dagster.retirement.purge import preview_purge, purge
from custodian_dagster.retirement.rejection import reject, restore, withdraw
from custodian_dagster.retirement.review import Decided
from custodian_dagster.retirement.snoozing import end_snooze, snooze


class _KeepConfig(dg.Config):
    tables: list[str] = Field(description=TABLES)
    by: str = Field(description=NAME)
    until: str = Field(default="", description="The date until which they are kept, such as 2027-01-31.")
    keep_for: str = Field(default="", description="Or for how long, such as 90d. By default retirement.keep_for.")


class RejectConfig(_KeepConfig):
    why: str = Field(description="Why they are needed. It is shown as the evidence for sparing them.")
    reasons: dict[str, str] = Field(default={}, description="By a name in `tables`, a reason in place of `why`.")
    clear: bool = Field(default=False, description="Take back an earlier rejection or restore instead.")


class RestoreConfig(_KeepConfig):
    why: str = Field(default="", description="Why they are needed after all.")


class SnoozeConfig(dg.Config):
    tables: list[str] = Field(description=TABLES)
    by: str = Field(default="", description=f"{NAME} Needed unless `clear` is set.")
    why: str = Field(default="", description="Why the findings can wait. Needed unless `clear` is set.")
    until: str = Field(default="", description="When the snooze ends, such as 2027-01-31 or 2027-01-31T09:00Z.")
    snooze_for: str = Field(default="", description="Or how long it lasts, such as 7d.")
    only: list[str] = Field(default=[], description=f"Quiet only these of {', '.join(DETECTORS)}.")
    clear: bool = Field(default=False, description="End the snooze instead.")


class PurgeConfig(dg.Config):
    confirm: bool = Field(default=False, description="Carry the purge out. Otherwise it is only previewed.")


@single_step
def reject_tables(context: dg.OpExecutionContext, config: RejectConfig) -> Iterator[Any]:
    """Unstages tables, and remembers who wants them kept, why and until when."""

    def decide(run: Run, catalog: Catalog) -> Decided:
        if config.clear:
            return withdraw(run, catalog, config.tables, config.by, why=config.why)
        reasons = {name: config.reasons.get(name, config.why) for name in config.tables}
        return reject(run, catalog, reasons, config.by, until=config.until, length=config.keep_for)

    yield from carry_out(context, decide)


@single_step
def restore_tables(context: dg.OpExecutionContext, config: RestoreConfig) -> Iterator[Any]:
    """Lifts the deprecations that an approval wrote, and keeps the tables as a rejection does."""
    terms = {"why": config.why, "until": config.until, "length": config.keep_for}
    yield from carry_out(context, lambda run, catalog: restore(run, catalog, config.tables, config.by, **terms))


@single_step
def snooze_findings(context: dg.OpExecutionContext, config: SnoozeConfig) -> Iterator[Any]:
    """Quiets the findings on tables until a date. They stay visible, but raise no incident or alert."""

    def decide(run: Run, catalog: Catalog) -> Decided:
        if config.clear:
            decided = end_snooze(run, catalog, config.tables, only=config.only)
        else:
            end = {"until": config.until, "length": config.snooze_for}
            decided = snooze(run, catalog, config.tables, config.by, config.why, only=config.only, **end)
        show_snoozes(context, context.resources.custodian.run(context))
        return decided

    yield from carry_out(context, decide)


@single_step
def purge_own_writes(context: dg.OpExecutionContext, config: PurgeConfig) -> Iterator[Any]:
    """Removes Custodian's own tags and property values, and resolves its incidents. A preview unless confirmed."""
    yield from carry_out(context, lambda run, catalog: purge(run, catalog) if config.confirm else preview_purge(run))


OPS = {
    "custodian_reject": reject_tables,
    "custodian_restore": restore_tables,
    "custodian_snooze": snooze_findings,
    "custodian_purge": purge_own_writes,
}


def definitions(wiring: Wiring) -> dg.Definitions:
    return dg.Definitions(jobs=[decision_job(wiring, name, op) for name, op in OPS.items()])
