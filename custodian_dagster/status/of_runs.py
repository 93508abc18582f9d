"""The verdicts that a run's report and alerts show."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice

from custodian_dagster.model.findings import Findings, Severity
from custodian_dagster.settings import Settings
from custodian_dagster.status.answers import Verdict
from custodian_dagster.status.asking import open_statuses
from custodian_dagster.storage.files import StorageError

MOST_TABLES = 250


def verdicts(settings: Settings, urns: Iterable[str]) -> dict[str, Verdict]:
    """Of as many as a table of the report holds. A damaged board must not keep an alert from being sent."""
    if wanted := list(islice(dict.fromkeys(urns), MOST_TABLES)):
        with suppress(StorageError), open_statuses(settings, ask_catalogue=False) as statuses:
            return {urn: verdict for urn in wanted if (verdict := statuses.verdict_of(urn))}
    return {}


def tables_of_run(findings: Findings) -> Iterable[str]:
    """Those with a problem, what suffers from one, and those that have a promise."""
    problems = [each for each in findings.rows if each.urn and each.severity is not Severity.INFO]
    return chain(
        (each.urn or "" for each in problems),
        (urn for each in problems for urn in each.affected),
        (each.entity for judgement in findings.judgements for each in judgement.assertions),
    )
