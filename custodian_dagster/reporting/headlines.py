"""The one-sentence answers that the terminal, the Dagster UI and the report share."""

from collections import Counter

from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Findings, Severity
from custodian_dagster.model.text import counted, moment
from custodian_dagster.model.writes import Outcome, Receipts


def census_headline(estate: Estate) -> str:
    if (merged := estate.coverage.merged) and estate.coverage.complete:
        changes = counted(len(merged.read_at), "entity", "entities")
        whole = f"the census of {moment(merged.whole_at)}"
        return f"Merged {changes} from {estate.source} into {whole}. Only a whole census stages a table."
    datasets = estate.coverage.entities["dataset"]
    declared = "an unknown number of" if datasets.declared is None else f"{datasets.declared:,}"
    others = counted(len(estate.rows) - datasets.read, "other entity", "other entities")
    read = f"Read {datasets.read:,} of {declared} datasets and {others} from {estate.source}."
    if estate.coverage.losses:
        return f"{read} The catalogue has COLLAPSED: nothing is staged, and there is no all-clear."
    return (
        read
        if estate.coverage.complete
        else f"{read} The census is PARTIAL: nothing is staged, and there is no all-clear."
    )


def findings_headline(findings: Findings, estate: Estate) -> str:
    counts = Counter(finding.severity for finding in findings.rows)
    if counts:
        kinds = ", ".join(f"{counts[severity]:,} {severity}" for severity in reversed(Severity) if counts[severity])
        return f"{counted(counts.total(), 'finding')}: {kinds}."
    return "No findings." if estate.coverage.complete else "No findings, but the census is partial."


def writes_headline(receipts: Receipts) -> str:
    if not receipts.rows:
        return "Nothing to write."
    changes = counted(len(receipts.rows), "change")
    if not receipts.written:
        return f"Dry run: {changes} planned, none written."
    outcomes = [f"{count:,} {each}" for each in reversed(Outcome) if (count := len(receipts.having(each)))]
    return f"{changes} sent and read back: {', '.join(outcomes)}."


def failed_writes(receipts: Receipts) -> list[str]:
    return [f"{each.urn}, aspect {each.aspect}: {each.problem}" for each in receipts.having(Outcome.FAILED)]
