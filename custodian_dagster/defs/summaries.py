"""Building blocks for what an asset's page and a check show. Catalogue text stays text."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from custodian_dagster.model.text import markdown_text, one_line, shorten
from custodian_dagster.render.markdown import Rows, section_entries, summary_entries
from custodian_dagster.render.section import Section

CHECK_LINES = 20


def summary(
    headline: str, header: Sequence[str] = (), rows: Rows = (), *, key: str = "summary"
) -> dict[str, dg.MarkdownMetadataValue]:
    """Metadata: a sentence that answers the asset's question, over its worst rows. A cell may be a `Link`."""
    return as_metadata(summary_entries(key, headline, header, rows, len(rows)))


def view_metadata(sections: Sequence[Section], causes: Mapping[str, str] | None = None) -> dict[str, Any]:
    counts = {name: count for section in sections for name, count in section.counts.items()}
    entries = section_entries(sections)
    return as_metadata({"summary": entries["summary"], **(causes or {}), **entries}) | counts


def as_metadata(entries: Mapping[str, str]) -> dict[str, dg.MarkdownMetadataValue]:
    return {key: dg.MetadataValue.md(text) for key, text in entries.items()}


def check_result(
    name: str,
    failures: Sequence[str],
    severity: dg.AssetCheckSeverity,
    passed: str,
    shown: Mapping[str, str] | None = None,
) -> dg.AssetCheckResult:
    """Names what failed, or says `passed`. `shown` has Markdown to show in place of a failure's text."""
    lines = [shorten(one_line(line), 600) for line in failures[:CHECK_LINES]]
    items = [(shown or {}).get(failure) or markdown_text(line) for failure, line in zip(failures, lines, strict=False)]
    if len(failures) > CHECK_LINES:
        lines.append(f"and {len(failures) - CHECK_LINES:,} more")
        items.append(lines[-1])
    return dg.AssetCheckResult(
        check_name=name,
        passed=not failures,
        severity=severity,
        description="\n".join(f"- {item}" for item in items) or passed,
        metadata={"failures": len(failures), **({"failed": dg.MetadataValue.json(lines)} if lines else {})},
    )
