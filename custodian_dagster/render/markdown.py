"""Drawing a section as the Markdown entries of a Dagster asset's page."""

import re
from collections.abc import Iterable, Iterator, Sequence

from custodian_dagster.model.text import counted, markdown_code, markdown_text, one_line, shorten
from custodian_dagster.render.blocks import Block, Chart, Code, Diff, Facts, Group, Place, Text, Timeline, drawn
from custodian_dagster.render.charts import chart_uri
from custodian_dagster.render.links import Link
from custodian_dagster.render.section import Section
from custodian_dagster.render.tables import MOST_ROWS, Cell, Table

_WORST_ROWS, _LONGEST_LINE = 50, 1200
_GLANCE_ROWS, _GLANCE_COLUMNS = 6, 3
# In characters. On a laptop's screen, the UI cuts off what is wider and cannot wrap.
_WIDEST_ROW, _LONGEST_WORD, _UNWRAPPED_LENGTH = 56, 28, 10
FOLDED_LENGTH = 1000
"""Dagster's UI hides Markdown of this many characters or more behind a link."""
_SEE_DETAILS = "The details below have the evidence and further rows."

Rows = Sequence[Sequence[object]]


def section_entries(sections: Sequence[Section], first_key: str = "summary") -> dict[str, str]:
    """By key: each section's headline over its first table, and each group that has a key."""
    entries: dict[str, str] = {}
    for section in sections:
        parts = list(_parts(section.blocks))
        main = next((each for each in parts if isinstance(each, Table)), Table((), (), 0))
        key = first_key if section is sections[0] else section.name
        entries |= summary_entries(key, section.headline, main.header, main.rows, main.total)
        for group in (each for each in parts if isinstance(each, Group)):
            if table := group.table:
                entries |= summary_entries(one_line(group.key), group.meaning, table.header, table.rows, table.total)
            else:
                entries[one_line(group.key)] = "\n\n".join(_contents(group))
    return entries


def page(sections: Sequence[Section]) -> str:
    """Whole, as one document."""
    parts: list[str] = []
    for section in sections:
        parts += [f"### {markdown_text(section.title)}", markdown_text(section.headline)]
        parts += _contents(Group("", "", section.blocks))
    return "\n\n".join(filter(None, parts))


def summary_entries(key: str, headline: str, header: Sequence[str], rows: Rows, total: int) -> dict[str, str]:
    """What does not fit the page is cut to a glance, and the whole follows it as `details`."""
    rows = rows[:_WORST_ROWS]
    whole = _markdown(headline, header, rows, _more(total - len(rows)))
    if len(whole) < FOLDED_LENGTH and all(len("  ".join(map(str, row))) <= _WIDEST_ROW for row in rows):
        return {key: whole}
    # Padded, so that a short but wide table opens in a dialog too, and does not stretch the page.
    details = "details" if key == "summary" else f"{key}: details"
    return {key: _glance(headline, header, rows), details: whole.ljust(FOLDED_LENGTH)}


def _parts(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in drawn(blocks, Place.DAGSTER):
        yield from _parts(block.blocks) if isinstance(block, Group) and not block.key else [block]


def _contents(group: Group) -> Iterator[str]:
    for block in drawn(group.blocks, Place.DAGSTER):
        match block:
            case Group():
                if block.title:
                    about = " ".join(filter(None, (block.badge.text if block.badge else "", block.meaning)))
                    yield f"#### {markdown_text(f'{block.title}: {about}' if about else block.title)}"
                yield from _contents(block)
            case Table():
                rows = block.rows[:MOST_ROWS]
                yield _markdown(block.caption, block.header, rows, _more(block.total - len(rows)))
            case Text(text, label):
                yield (f"**{markdown_text(label)}**: " if label else "") + markdown_text(text)
            case Facts(pairs):
                yield from (f"**{markdown_text(name)}**: {markdown_text(text)}" for name, text in pairs if text)
            case Code(parts, language):
                yield markdown_code("\n".join(parts), language)
            case Diff():
                yield markdown_code("\n".join(shorten(line, _LONGEST_LINE) for line in block.lines()), "diff")
            case Chart() | Timeline():
                yield f"![{markdown_text(block.title)}]({chart_uri(block)})\n\n{markdown_text(block.caption)}"
    if group.noun and group.total > len(group.blocks):
        yield f"And {counted(group.total - len(group.blocks), f'more {group.noun}')}."


def _more(count: int) -> str:
    return f"And {count:,} more." if count else ""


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
        if len(text) < FOLDED_LENGTH:
            return text
        shown.pop()


def _narrowed(cell: object) -> object:
    """A long name keeps its end, which says most, from a dot on if it has one."""
    text = re.sub(r"\S+", lambda word: shorten(word[0][::-1], _LONGEST_WORD)[::-1], one_line(str(cell)))
    text = re.sub(r"(?<!\S)…[^\s.]*\.(?=\S)", "…\N{WORD JOINER}", text)
    return Link(text, cell.url) if isinstance(cell, Link | Cell) else text


def _markdown(headline: str, header: Sequence[str], rows: Rows, footer: str) -> str:
    lines = (
        [[*map(markdown_text, header)], ["---"] * len(header), *([_cell(cell) for cell in row] for row in rows)]
        if rows
        else []
    )
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [headline and f"**{markdown_text(headline)}**", table, footer]))


def _cell(cell: object) -> str:
    text = markdown_text(cell)
    if len(text) <= _UNWRAPPED_LENGTH:
        text = text.replace(" ", "\N{NO-BREAK SPACE}")
    return f"[{text}]({cell.url})" if isinstance(cell, Link | Cell) and cell.url else text


def markdown_link(text: str, url: str | None) -> str:
    return f"[{markdown_text(text)}]({url})" if url else markdown_text(text)
