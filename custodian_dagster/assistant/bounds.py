"""Keeping an answer small, and saying where it was cut."""

from typing import Any

import msgspec

from custodian_dagster.model.text import printable, shorten

MOST_ITEMS, _MOST_BYTES = 25, 40_000
_LONGEST_TEXT, _LONGEST_SQL = 1_000, 8_000


def bounded(answer: object, items: int = MOST_ITEMS) -> dict[str, Any]:
    """Plain JSON. Beside a list that is cut, `<name>_omitted` counts the rest. A text that is cut ends in `…`."""
    plain: dict[str, Any] = _cut(msgspec.to_builtins(answer), items, _LONGEST_TEXT)
    return bounded(answer, items // 2) if items > 1 and len(msgspec.json.encode(plain)) > _MOST_BYTES else plain


def _cut(value: Any, items: int, length: int) -> Any:
    if isinstance(value, str):
        return shorten(printable(value), length)
    if isinstance(value, list | tuple):
        return [_cut(each, items, length) for each in value[:items]]
    if not isinstance(value, dict):
        return value
    cut = {}
    for name, each in value.items():
        cut[name] = _cut(each, items, _LONGEST_SQL if name == "sql" else _LONGEST_TEXT)
        if isinstance(each, list | tuple) and len(each) > items:
            cut[f"{name}_omitted"] = len(each) - items
    return cut
