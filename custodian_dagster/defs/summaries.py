"""Building blocks for what an asset's page and a check show. Catalogue text stays text."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from custodian_dagster.model.text import markdown_text, one_line, shorten
from custodian_dagster.render.markdown import Rows, section_entries, summary_entries
from custodian_dagster.render.section import Section

_CHECK_LINES = 20


def summary(
    headline: str, header: Sequence[str] = (), rows: Rows = (), *, key: str = "summary"
) -> dict[str, dg.MarkdownMetadataValue]:
    """Metadata: a sentence that answers the asset's question, over its worst rows. A cell may be a `Link`."""
    return _as_metadata(summary_entries(key, headline, header, rows, len(rows)))


def view_metadata(sections: Sequence[Section]) -> dict[str, Any]:
    counts = {name: count for section in sections for name, count in section.counts.items()}
    return _as_metadata(section_entries(sections)) | counts


def _as_metadata(entries: Mapping[str, str]) -> dict[str, dg.MarkdownMetadataValue]:
    return {key: dg.MetadataValue.md(text) for key, text in entries.items()}


def check_result(
    name: str, failures: Sequence[str], severity: dg.AssetCheckSeverity, passed: str
) -> dg.AssetCheckResult:
    """Names what failed, or says `passed`."""
    lines = [shorten(one_line(line), 600) for line in failures[:_CHECK_LINES]]
    if len(failures) > _CHECK_LINES:
        lines.append(f"and {len(failures) - _CHECK_LINES:,} more")
    return dg.AssetCheckResult(
        check_name=name,
        passed=not failures,
        severity=severity,
        description="\n".join(f"- {markdown_text(line)}" for line in lines) or passed,
        metadata={"failures": len(failures), **({"failed": dg.MetadataValue.json(lines)} if lines else {})},
    )
