"""What `custodian status` takes from a result."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from custodian_dagster.detectors.pipelines.model import PipelinesResult
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.looks import Look, Seen
from custodian_dagster.model.run_reports import RunState
from custodian_dagster.model.text import counted, some_of
from custodian_dagster.settings import Settings


def looks(result: PipelinesResult, estate: Estate, settings: Settings) -> Iterator[Look]:
    """A success is as old as the run that had it, however lately it was read."""
    tables, findings = defaultdict(list), result.judgement.findings
    for row in result.rows:
        if row.urn:
            tables[row.urn].append(row)
    # A job that writes several tables has its finding on the first.
    blamed = {each.urn for each in findings}
    roots = {urn: each.urn for each in findings for urn in each.affected}
    for urn, rows in tables.items():
        at = max(row.at for row in rows)
        failed = [row.name for row in rows if row.state is RunState.FAILED]
        skipped = [row for row in rows if row.state is RunState.SKIPPED]
        if failed:
            yield Look(
                urn, Seen.FAILED, f"{some_of(failed, 3)} failed", root=None if urn in blamed else roots.get(urn), at=at
            )
        elif blocked := next((row for row in skipped if row.root and row.root != urn), None):
            yield Look(urn, Seen.FAILED, f"skipped, since {blocked.blocked_by} failed", root=blocked.root, at=at)
        elif skipped:
            yield Look(urn, Seen.UNKNOWN, f"{some_of([row.name for row in skipped], 3)} did not run", at=at)
        else:
            kinds = [counted(count, kind) for kind, count in Counter(row.kind for row in rows).items()]
            yield Look(urn, Seen.PASSED, f"{' and '.join(kinds)} succeeded", at=at)
