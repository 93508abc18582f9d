"""SQL that gives a type to the text of CSV cells, which wait in the table `saved` as `file`, `c0`, `c1`, …"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import duckdb
from sqlglot import Dialect, exp

from custodian_dagster.detectors.drift.model.verdicts import NotMeasurable

_NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-", "\u2013", "\u2014")
_SPACES = " \t\r\n\u00a0\u202f"
# Currency and percent signs, and the spaces and apostrophes that group digits.
_ORNAMENTS = f"[$€£¥%'\u2019{_SPACES}]"
# Full-width digits and marks, and the typographic minus.
_PLAIN = "0123456789.,--"
_WIDE = "".join(chr(ord(character) + 0xFEE0) for character in _PLAIN[:-1]) + "\u2212"
_NUMBER = r"[+-]?((\d{1,3}(GROUP\d{2,3})*GROUP\d{3}|\d+)(MARK\d*)?|MARK\d+)(e[+-]?\d+)?|[+-]?inf(inity)?"
_PATTERNS = {
    ".": _NUMBER.replace(r"\d{1,3}", r"[1-9]\d{0,2}").replace("GROUP", ",").replace("MARK", r"\."),
    ",": _NUMBER.replace(r"\d{1,3}", r"[1-9]\d{0,2}").replace("GROUP", r"\.").replace("MARK", ","),
}


class SavedFile(NamedTuple):
    name: str
    delimiter: str


class _Tally(NamedTuple):
    """Of one column's values in one file."""

    values: int
    numbers: int
    whole: int
    padded: int
    truths: int
    only_point: int
    only_comma: int
    ambiguous: int
    """Such as 1,234 and 1.234."""
    with_point: int

    @property
    def marks(self) -> set[str]:
        return {mark for mark, count in ((".", self.only_point), (",", self.only_comma)) if count}


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _text(cell: str) -> str:
    return f"nullif(nfc_normalize(trim({cell}, {_literal(_SPACES)})), '')"


def _digits(cell: str) -> str:
    """Without ornaments, and with any of the accountants' ways to write a negative number made plain."""
    bare = f"translate(regexp_replace(lower({cell}), {_literal(_ORNAMENTS)}, '', 'g'), '{_WIDE}', '{_PLAIN}')"
    return rf"regexp_replace({bare}, '^\((.+)\)$|^(.*\d)-$', '-\1\2')"


def _reads_with(mark: str, digits: str) -> str:
    return f"regexp_full_match({digits}, '{_PATTERNS[mark]}')"


def _survey(connection: duckdb.DuckDBPyConnection) -> dict[str, dict[int, _Tally]]:
    """By column and file. One query for all columns, since compiling its patterns costs more than a small file does."""
    rows = connection.execute(
        f"""
        SELECT slot, file, count(*), count_if(point OR comma), count_if(regexp_full_match(v, '[+-]?\\d{{1,18}}')),
            count_if(regexp_full_match(v, '0\\d+')), count_if(v IN ('true', 'false')),
            count_if(point AND NOT comma), count_if(comma AND NOT point),
            count_if(point AND comma AND regexp_matches(v, '[.,]')), count_if(point AND contains(v, '.'))
        FROM (
            SELECT slot, file, v, {_reads_with(".", "v")} AS point, {_reads_with(",", "v")} AS comma
            FROM (
                SELECT slot, file, {_digits("cell")} AS v
                FROM (UNPIVOT saved ON COLUMNS(* EXCLUDE (file)) INTO NAME slot VALUE cell)
            )
            WHERE NOT list_contains($no_value, v)
        )
        GROUP BY slot, file ORDER BY file
        """,
        {"no_value": list(_NO_VALUE)},
    ).fetchall()
    surveys: dict[str, dict[int, _Tally]] = defaultdict(dict)
    for slot, file, *counts in rows:
        surveys[slot][file] = _Tally(*counts)
    return surveys


def _total(tallies: dict[int, _Tally]) -> _Tally:
    return _Tally(*(sum(tally[field] for tally in tallies.values()) for field in range(len(_Tally._fields))))


def _is_number(total: _Tally) -> bool:
    """A few words among numbers are missing values. Leading zeros make a code, such as a postcode."""
    return 2 * total.numbers > total.values and not total.padded


class _DecimalMarks:
    """Each file has its own, since one day's export may have been saved on another computer."""

    def __init__(self, numbers: Sequence[dict[int, _Tally]], files: Sequence[SavedFile], given: str | None) -> None:
        self._files, self._given = files, given
        self._of_file: dict[int, set[str]] = defaultdict(set)
        self._of_delimiter: dict[str, set[str]] = defaultdict(set)
        for tallies in numbers:
            for file, tally in tallies.items():
                self._of_file[file] |= tally.marks
                self._of_delimiter[files[file].delimiter] |= tally.marks

    def of(self, column: str, file: int, tally: _Tally) -> str:
        """The mark of a column's ambiguous values: from the setting, the column, its file, or files like it."""
        name, delimiter = self._files[file]
        if self._given and tally.marks and self._given not in tally.marks:
            problem = f"{name} has another decimal mark than {self._given!r} in column {column!r}"
            raise NotMeasurable("unreadable_file", f"{problem}. Correct csv.decimal, or remove it")
        if self._given:
            return self._given
        shown = tally.marks or self._of_file[file] or self._of_delimiter[delimiter]
        if len(shown) == 1:
            return min(shown)
        # Programs write a fixed three decimals. Where a point groups thousands, fields are split by semicolons.
        if not tally.marks and delimiter != ";" and tally.with_point == tally.numbers:
            return "."
        problem = f"{name} holds numbers such as 1,234 or 1.234 in column {column!r}, which can be read in two ways"
        raise NotMeasurable("unreadable_file", f"{problem}. Set csv.decimal to '.' or ','")


def _number(cell: str, name: str, tallies: dict[int, _Tally], marks: _DecimalMarks) -> str:
    """A value that can be read in only one way is read in that way."""
    digits, total = _digits(cell), _total(tallies)
    comma_files = [file for file, tally in tallies.items() if tally.ambiguous and marks.of(name, file, tally) == ","]
    point, comma = _reads_with(".", digits), _reads_with(",", digits)
    branches = f"WHEN {point} THEN replace({digits}, ',', '')"
    if comma_files or total.only_comma:
        is_comma = f"{comma} AND (list_contains({comma_files}, saved.file) OR NOT {point})"
        branches = f"WHEN {is_comma} THEN replace(replace({digits}, '.', ''), ',', '.') {branches}"
    return f"try_cast(CASE {branches} END AS {'BIGINT' if total.whole == total.numbers else 'DOUBLE'})"


def typed_columns(
    connection: duckdb.DuckDBPyConnection,
    names: Sequence[str],
    files: Sequence[SavedFile],
    decimal: str | None,
    as_text: str | None,
) -> str:
    """The select list. Raises `NotMeasurable`."""
    surveyed = _survey(connection)
    surveys = [{} if name == as_text else surveyed[f"c{slot}"] for slot, name in enumerate(names)]
    marks = _DecimalMarks([tallies for tallies in surveys if _is_number(_total(tallies))], files, decimal)
    columns, writer = [], Dialect.get_or_raise("duckdb").generator()
    for slot, (name, tallies) in enumerate(zip(names, surveys, strict=True)):
        cell, total = f"saved.c{slot}", _total(tallies)
        if 0 < total.truths == total.values:
            value = f"try_cast({_text(cell)} AS BOOLEAN)"
        elif _is_number(total):
            value = _number(cell, name, tallies, marks)
        else:
            value = f"CASE WHEN {_text(cell)} NOT IN ('NULL', 'null', '\\N', '#N/A') THEN {_text(cell)} END"
        columns.append(f"{value} AS {writer.generate(exp.to_identifier(name, quoted=True))}")
    return ", ".join(columns)
