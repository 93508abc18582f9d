"""A person takes a smaller catalogue as intended."""

from dataclasses import replace
from datetime import UTC, datetime

from custodian_dagster.catalog.protocol import Catalog
from custodian_dagster.detection.last_good import Comparison
from custodian_dagster.detection.run import Run
from custodian_dagster.model.census_size import Accepted
from custodian_dagster.model.errors import Refused
from custodian_dagster.model.findings import Findings
from custodian_dagster.model.text import sentences
from custodian_dagster.model.times import day
from custodian_dagster.model.writes import Outcome, Receipts
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.lock import writer_lock
from custodian_dagster.storage.results import save_result
from custodian_dagster.writeback.apply import apply_plan
from custodian_dagster.writeback.census_record import census_record
from custodian_dagster.writeback.draft import Draft
from custodian_dagster.writeback.pages import plan_records
from custodian_dagster.writeback.plan import finish


def accept_census(signature: str, run: Run, catalog: Catalog) -> tuple[tuple[str, ...], Receipts]:
    """Makes the catalogue as it is now the last good census. Gives what it had lost, and the receipts."""
    with writer_lock(run.settings):
        now = datetime.now(UTC)
        estate = replace(run, now=now).census()
        if gaps := estate.coverage.scan_gaps:
            raise Refused(f"Nothing was accepted: only a census that read everything can be. {sentences(gaps)}")
        if not (losses := estate.coverage.losses):
            raise Refused("The catalogue has not collapsed, so there is nothing to accept.")
        comparison = Comparison(estate, catalog, run.state, run.settings.census)
        good = comparison.as_good(Accepted(signature, now))
        draft = Draft.begin(catalog, run.state, Findings((), now), now)
        plan_records(draft, [census_record(good)])
        receipts = apply_plan(finish(draft), catalog, run.state, run.settings)
        if not receipts.having(Outcome.FAILED):
            comparison.accept(good)
            # Runs that take no census of their own would go on judging the collapsed one.
            whole = replace(estate, coverage=replace(estate.coverage, losses=(), accepted=good.accepted))
            save_result(Results(run.settings.storage_url).of_day(Results.CENSUS, day(now)), whole)
    return tuple(f"{loss}." for loss in losses), receipts
