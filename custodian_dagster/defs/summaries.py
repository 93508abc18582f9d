"""Building blocks for what an asset's page and a check show. Catalogue text stays text."""

import re
from collections.abc import Sequence
from dataclasses import replace

import dagster as dg

from custodian_dagster.model.text import markdown_text, one_line, shorten
from custodian_dagster.render.links import Link

_WORST_ROWS, _CHECK_LINES = 50, 20
_GLANCE_ROWS, _GLANCE_COLUMNS = 6, 3
# In characters. On a laptop's screen, the UI cuts off what is wider and cannot wrap.
_WIDEST_ROW, _LONGEST_WORD, _UNWRAPPED_LENGTH = 56, 28, 10
_FOLDED_LENGTH = 1000
"""Dagster's UI hides Markdown of this many characters or more behind a link."""
_SEE_DETAILS = "The details below have the evidence and further rows."

Rows = Sequence[Sequence[object]]


def summary(
    headline: str, header: Sequence[str] = (), rows: Rows = (), *, key: str = "summary"
) -> dict[str, dg.MarkdownMetadataValue]:
    """Metadata: a sentence that answers the asset's question, over a table of its worst rows. A cell may be a `Link`.

    What does not fit the page is cut to a glance, and the whole follows it as `details`.
    """
    more = f"And {len(rows) - _WORST_ROWS:,} more." if len(rows) > _WORST_ROWS else ""
    whole = _markdown(headline, header, rows[:_WORST_ROWS], more)
    is_narrow = all(len("  ".join(map(str, row))) <= _WIDEST_ROW for row in rows[:_WORST_ROWS])
    if is_narrow and len(whole) < _FOLDED_LENGTH:
        return {key: dg.MetadataValue.md(whole)}
    return {
        key: dg.MetadataValue.md(_glance(headline, header, rows)),
        # Padded, so that a short but wide table opens in a dialog too, and does not stretch the page.
        "details" if key == "summary" else f"{key}: details": dg.MetadataValue.md(whole.ljust(_FOLDED_LENGTH)),
    }


def _glance(headline: str, header: Sequence[str], rows: Rows) -> str:
    """The first columns that fit, and never the last, which holds the long evidence."""
    columns = max(min(len(header) - 1, _GLANCE_COLUMNS), 1)
    shown = [[_narrowed(cell) for cell in row[:columns]] for row in rows[:_GLANCE_ROWS]]
    widths = [
        max(len(word) for cell in column for word in str(cell).split(" ")) + 2 for column in zip(*shown, strict=True)
    ]
    while sum(widths[:columns]) > _WIDEST_ROW:
        columns -= 1
    shown = [row[:columns] for row in shown]
    while True:
        # Escaping can double the headline's length.
        text = _markdown(shorten(headline, 450), header[:columns], shown, _SEE_DETAILS)
        if len(text) < _FOLDED_LENGTH:
            return text
        shown.pop()


def _narrowed(cell: object) -> object:
    """A long name keeps its end, which says most."""
    text = re.sub(r"\S+", lambda word: shorten(word[0][::-1], _LONGEST_WORD)[::-1], one_line(str(cell)))
    return replace(cell, text=text) if isinstance(cell, Link) else text


def _markdown(headline: str, header: Sequence[str], rows: Rows, footer: str) -> str:
    lines = [header, ["---"] * len(header), *([_cell(cell) for cell in row] for row in rows)] if rows else []
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [f"**{markdown_text(headline)}**", table, footer]))


def _cell(cell: object) -> str:
    text = markdown_text(cell)
    if len(text) <= _UNWRAPPED_LENGTH:
        text = text.replace(" ", "\N{NO-BREAK SPACE}")
    return f"[{text}]({cell.url})" if isinstance(cell, Link) and cell.url else text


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
