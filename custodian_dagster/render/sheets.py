"""CSV that a spreadsheet opens as data."""

import csv
import io
from itertools import chain

from custodian_dagster.model.text import printable
from custodian_dagster.render.section import Sheet

# Spreadsheets skip leading blanks before they look for a formula, and some take the full-width signs too.
_STARTS_FORMULA = frozenset("=+-@ \t\r\n\0\u00a0\u3000\uff1d\uff0b\uff0d\uff20")


def csv_bytes(sheet: Sheet) -> bytes:
    """With a byte order mark, without which Excel misreads UTF-8. An unknown value is an empty field."""
    file = io.TextIOWrapper(io.BytesIO(), "utf-8", "replace", newline="")
    file.write("\ufeff")
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(
        [
            cell if not isinstance(cell, str) or (cell[:1].isalnum() and cell.isprintable()) else _inert(cell)
            for cell in row
        ]
        for row in chain([sheet.header], sheet.rows)
    )
    return file.detach().getvalue()


def _inert(cell: str) -> str:
    """A file is also shown in a terminal, with `cat`. Line breaks are data, in any spelling."""
    text = f"'{cell}" if cell[:1] in _STARTS_FORMULA else cell
    return "\r".join(map(printable, text.split("\r")))
