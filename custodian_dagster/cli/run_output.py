"""A daily run as text or JSON, and its exit status."""

from contextlib import closing, nullcontext
from typing import Any

from custodian_dagster.catalog.opening import open_catalog
from custodian_dagster.catalog.profiles import OwnerNames
from custodian_dagster.cli.launch import DailyRun
from custodian_dagster.cli.terminal import complain, heading, note, say, show_table
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.findings import Severity
from custodian_dagster.model.text import counted, moment, sentences, shorten
from custodian_dagster.model.writes import Outcome, Receipts
from custodian_dagster.render.section import Subject
from custodian_dagster.render.terminal import show_sections
from custodian_dagster.reporting.headlines import census_headline, failed_writes, writes_headline
from custodian_dagster.settings import Settings

JSON_FORMAT = 1
_FAILURES_SHOWN = 10
_LONGEST_CHANGE = 160


def run_json(run: DailyRun) -> dict[str, Any]:
    coverage = run.estate.coverage if run.estate else None
    receipts = run.receipts or Receipts()
    document: dict[str, Any] = {
        "format": JSON_FORMAT,
        "as_of": run.as_of,
        "observed_at": run.estate and run.estate.observed_at,
        "run_id": run.run_id,
        "catalog": run.estate and run.estate.source,
        "detectors": list(run.results),
        "coverage": {
            "complete": bool(coverage and coverage.complete),
            "entities": {
                kind: {"declared": counts.declared, "read": counts.read}
                for kind, counts in (coverage.entities.items() if coverage else ())
            },
            "gaps": coverage.gaps if coverage else [],
        },
        **{each.json_key or name: [] for name, each in all_detectors().items()},
    }
    for name, result in run.results.items():
        document.update(all_detectors()[name].json(result))
    return document | {
        "findings": [
            {
                "detector": each.detector,
                "severity": each.severity,
                "title": each.title,
                "urn": each.urn,
                "snoozed_until": each.snoozed_until,
                "symptoms": [{"detector": one.detector, "title": one.title, "urn": one.urn} for one in each.symptoms],
            }
            for each in (run.findings.rows if run.findings else ())
        ],
        "incidents": [
            {"urn": each.urn, "entity": each.entity, "type": each.type, "state": each.state, "title": each.title}
            for each in receipts.incidents
        ],
        "writes": writes_json(receipts),
        "checks": dict(run.checks),
        "notices": list(receipts.notices),
        "report": run.report,
        "error": run.error and str(run.error),
    }


def writes_json(receipts: Receipts) -> dict[str, Any]:
    return {
        "planned": len(receipts.rows),
        **{
            outcome.value: len(receipts.having(outcome))
            for outcome in (Outcome.VERIFIED, Outcome.FAILED, Outcome.PENDING)
        },
        "dry_run": not receipts.written,
        "changes": [
            {
                "urn": each.urn,
                "aspect": each.aspect,
                "change": each.summary,
                "outcome": each.outcome,
                "problem": each.problem or None,
            }
            for each in receipts.rows
        ],
    }


def show_run(run: DailyRun, settings: Settings | None = None) -> None:
    """With `settings`, owners go by their names."""
    if run.estate is None:
        return
    if not run.estate.rows and not run.estate.coverage.complete and not any(each.rows for each in run.results.values()):
        # Empty sections would bury the error, which says what to do.
        say(f"Nothing was read from {run.estate.source}, so nothing was judged.")
        return
    say(f"As of {moment(run.as_of)}. {census_headline(run.estate)}")
    with closing(open_catalog(settings)) if settings else nullcontext() as catalog:
        owners = OwnerNames(catalog)
        for name, result in run.results.items():
            subject = Subject(None, run.estate, owner_name=owners.for_view(result.rows, run.estate))
            show_sections(all_detectors()[name].view(result, subject))
    if run.receipts:
        if active := [[each.type, each.title] for each in run.receipts.incidents if each.state == "ACTIVE"]:
            heading(
                "Incidents",
                f"{counted(len(active), 'incident')} {'open' if run.receipts.written else 'open or planned'}.",
            )
            show_table(["Type", "Title"], active)
        show_receipts(run.receipts)
    if run.report:
        say(f"\nReport: {run.report}")


def show_receipts(receipts: Receipts, hint: str = " Add --write to apply them.") -> None:
    """A dry run lists its plan. A writing run lists what did not verify, or everything if that is short."""
    heading("Write-back", writes_headline(receipts) + (hint if receipts.rows and not receipts.written else ""))
    unverified = [each for outcome in Outcome if outcome is not Outcome.VERIFIED for each in receipts.having(outcome)]
    listed = unverified or (receipts.rows if len(receipts.rows) <= 15 else ())
    if receipts.written and unverified:
        outcomes = [[each.name, shorten(each.summary, _LONGEST_CHANGE), each.outcome] for each in listed]
        show_table(["Entity", "Change", "Outcome"], outcomes, 60)
        return
    changes: dict[tuple[str, str], list[str]] = {}
    # What a person checks before a first write is the changes to their own tables.
    for each in sorted(listed, key=lambda receipt: not receipt.urn.startswith("urn:li:dataset:")):
        changes.setdefault((each.urn, each.name), []).append(shorten(each.summary, _LONGEST_CHANGE))
    rows = [[name, "\n".join(lines)] for (_, name), lines in changes.items()]
    show_table(["Entity", "Written" if receipts.written else "Planned"], rows, 40)


def complain_of_writes(receipts: Receipts) -> bool:
    """Prints the notices and the failed readbacks. True if there was a failure."""
    for notice in receipts.notices:
        note(notice)
    if failures := failed_writes(receipts):
        listed = "".join(f"\n  {line}" for line in failures[:_FAILURES_SHOWN])
        more = f"\n  and {len(failures) - _FAILURES_SHOWN:,} more" if len(failures) > _FAILURES_SHOWN else ""
        complain(
            f"readback_verified failed: {counted(len(failures), 'write')} did not reach the catalogue.{listed}{more}\n"
            "Check the server's log and the account's privileges. The next run sends them again."
        )
    return bool(failures)


def conclude(run: DailyRun, fail_on: Severity | None = None) -> int:
    """Says on stderr what went wrong, and gives the exit status."""
    failed = complain_of_writes(run.receipts) if run.receipts else False
    if run.estate and not run.estate.coverage.complete:
        complain(f"census_complete failed. {sentences(run.estate.coverage.gaps)}")
        failed = True
    if run.error:
        complain(str(run.error))
        return run.error.exit_status
    if failed:
        return 1
    findings = run.findings.rows if run.findings else []
    return (
        3 if fail_on and any(each.severity.rank >= fail_on.rank and not each.snoozed_until for each in findings) else 0
    )
