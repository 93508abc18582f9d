"""Fitting text and tables to a window. Lines break only between words, so a name, path or urn can be copied."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.text import Text

_WORD = re.compile(r"`[^`]*`\S*|\S+")  # A command in backticks counts as one word.
_GAP = "   "
_INDENT = "  "
_NARROWEST_PROSE = 34


def wrapped(text: Text, width: int) -> list[Text]:
    """A word that is longer than `width` overhangs."""
    return [part for line in text.split(allow_blank=True) for part in _wrapped_line(line, width)]


def _wrapped_line(line: Text, width: int) -> Iterator[Text]:
    start, margin = 0, ""
    for number, word in enumerate(_WORD.finditer(line.plain)):
        if number and cell_len(margin + line.plain[start : word.end()]) > width:
            yield Text(margin) + line[start : len(line.plain[: word.start()].rstrip())]
            start, margin = word.start(), " " * (len(line.plain) - len(line.plain.lstrip()))
    yield Text(margin) + line[start:] if start else line


def table_lines(header: Sequence[str], rows: Sequence[Sequence[Text]], width: int, rule: str) -> Iterator[Text]:
    """Columns for which there is no room go under each row."""
    titles = [Text(title, "bold") for title in header]
    columns = list(zip(titles, *rows, strict=True))
    widths = _column_widths(columns, width)
    under = [index for index in range(len(header)) if index not in widths]
    prose = [index for index in under if _is_prose(columns[index])]
    yield from _side_by_side(titles, widths)
    yield Text(rule * (width if under else min(width, _span(widths))))
    for row in rows:
        yield from _side_by_side(row, widths)
        titled = {index: Text.assemble(f"{header[index]}: ", row[index]) for index in under if row[index].plain}
        facts = Text(_GAP).join(text for index, text in titled.items() if index not in prose)
        # One column of sentences needs no title.
        sentences = [text if len(prose) > 1 else row[index] for index, text in titled.items() if index in prose]
        for text in filter(None, [facts, *sentences]):
            yield from (Text(_INDENT) + line for line in wrapped(text, width - len(_INDENT)))


def _column_widths(columns: Sequence[Sequence[Text]], width: int) -> dict[int, int]:
    """By index, of the columns that stay in the row. Sentences leave first, then the rest from the right."""
    wanted = [max(cell_len(line) for cell in column for line in cell.plain.split("\n")) for column in columns]
    widths = {index: min(wanted[index], _narrowest(column)) for index, column in enumerate(columns)}
    leaving = sorted(range(1, len(columns)), key=lambda index: _is_prose(columns[index]))
    while leaving and _span(widths) > width:
        del widths[leaving.pop()]
    for index in sorted(widths, key=lambda index: wanted[index] - widths[index]):
        widths[index] = min(wanted[index], widths[index] + max(0, width - _span(widths)))
    return widths


def _is_prose(column: Sequence[Text]) -> bool:
    return not all(map(_is_name, column[1:]))


def _is_name(cell: Text) -> bool:
    """Or a figure: `shop.orders (duckdb)`, `48.2 GB`."""
    return len(cell.plain.split()) <= 2


def _narrowest(column: Sequence[Text]) -> int:
    unbroken = [part for cell in column for part in ([cell.plain] if _is_name(cell) else _WORD.findall(cell.plain))]
    return max(_NARROWEST_PROSE, *map(cell_len, unbroken))


def _span(widths: Mapping[int, int]) -> int:
    return sum(widths.values()) + len(_GAP) * (len(widths) - 1)


def _side_by_side(row: Sequence[Text], widths: Mapping[int, int]) -> Iterator[Text]:
    cells = [wrapped(row[index], width) for index, width in widths.items()]
    for parts in zip_longest(*cells, fillvalue=Text()):
        padded = zip(parts, widths.values(), strict=True)
        line = Text(_GAP).join(Text.assemble(part, " " * (width - part.cell_len)) for part, width in padded)
        line.rstrip()
        yield line
