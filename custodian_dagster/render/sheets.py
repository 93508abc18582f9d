"""CSV that a spreadsheet opens as data."""

import csv
import io

from custodian_dagster.model.text import printable
from custodian_dagster.render.section import Sheet

# Spreadsheets skip leading blanks before they look for a formula, and some take the full-width signs too.
_STARTS_FORMULA = frozenset("=+-@ \t\r\n\0\u00a0\u3000\uff1d\uff0b\uff0d\uff20")


def csv_bytes(sheet: Sheet) -> bytes:
    """With a byte order mark, without which Excel misreads UTF-8. An unknown value is an empty field."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_inert, row) for row in (sheet.header, *sheet.rows))
    return text.getvalue().encode("utf-8-sig", "replace")


def _inert(cell: object) -> object:
    """A file is also shown in a terminal, with `cat`. Line breaks are data, in any spelling."""
    if not isinstance(cell, str):
        return cell
    text = f"'{cell}" if cell[:1] in _STARTS_FORMULA else cell
    return "\r".join(map(printable, text.split("\r")))
