"""What people are told when a declared metric's definition has changed."""

import shlex
from collections.abc import Iterator, Sequence

from custodian_dagster.detectors.metrics.model import PATTERN_LABELS, Redefinition
from custodian_dagster.metrics import Fragment, Verdict
from custodian_dagster.metrics.markdown import differing_lines
from custodian_dagster.metrics.rows import MetricRow
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding, Severity
from custodian_dagster.model.text import markdown_code, markdown_text, one_line, shorten, some_of

_MOST_DIFFERENCES = 4
_LONGEST_FRAGMENT = 300


def leaves_behind(change: Redefinition, row: MetricRow) -> bool:
    """Whether a column differs only because the canonical one has moved away from it."""
    return row.place in change.followers and set(row.patterns) <= set(change.comparison.patterns)


def finding(detector: str, estate: Estate, rows: Sequence[MetricRow], change: Redefinition) -> Finding:
    canonical, comparison = rows[0], change.comparison
    is_sure = comparison.verdict is Verdict.DIVERGENT
    facts = [("Canonical", canonical.place), *[("Was", change.was)] * (change.was != canonical.place), *_facts(change)]
    if behind := [row.place for row in rows if row.conflicts and not row.copy_of and leaves_behind(change, row)]:
        facts.append(("Still as before", some_of(behind)))
    how = f"has changed ({', '.join(comparison.patterns)})" if is_sure else "may have changed"
    return Finding(
        detector=detector,
        cause=f"{canonical.metric.casefold()} definition {change.identity}",
        severity=Severity.WARNING if is_sure and not comparison.only_minor else Severity.INFO,
        title=f"The definition of {canonical.metric} {how}",
        urn=canonical.urn,
        facts=tuple(facts),
        next_step=f"Undo the edit. If it is meant, run `{accept_command(canonical)}`.",
        affected=tuple(dict.fromkeys(map(estate.lineage.primary, estate.lineage.downstream(*canonical.urns)))),
        owners=estate.owners(*canonical.urns),
        evidence=change.identity,
    )


def is_a_redefinition(found: Finding) -> bool:
    return found.cause.endswith(f" definition {found.evidence}")


def _facts(change: Redefinition) -> Iterator[tuple[str, str]]:
    differences = change.comparison.differences[:_MOST_DIFFERENCES]
    for difference in differences:
        yield PATTERN_LABELS[difference.pattern], difference.summary
    if differences:
        yield "Before", _quoted([each.canonical for each in differences])
        yield "After", _quoted([each.candidate for each in differences])
    elif change.comparison.reason:
        yield "Undecided", change.comparison.reason


def _quoted(fragments: list[Fragment | None]) -> str:
    texts = (f"{shorten(one_line(each.sql), _LONGEST_FRAGMENT)} (in {each.model})" for each in fragments if each)
    return "; ".join(texts) or "no such step"


def accept_command(row: MetricRow) -> str:
    return f"custodian accept {shlex.quote(row.model)} --metric {shlex.quote(row.metric)}"


def warning(canonical: MetricRow, change: Redefinition) -> str:
    """The Markdown that opens the glossary term."""
    comparison = change.comparison
    how = "changed" if comparison.verdict is Verdict.DIVERGENT else "may have changed"
    parts = [
        f"**This definition {how}, and nobody has accepted the change yet.** It was first seen at {change.since}. "
        "Figures from before and after may not be comparable."
    ]
    for difference in comparison.differences[:_MOST_DIFFERENCES]:
        lines = differing_lines(difference, "the old version", "the new version")
        parts += [markdown_text(difference.summary), markdown_code("\n".join(lines), "diff")]
    parts += [markdown_text(comparison.reason)] if comparison.reason and not comparison.differences else []
    return "\n\n".join([*parts, "To take it as intended:", markdown_code(accept_command(canonical), "console")])
