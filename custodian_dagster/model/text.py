"""Turning bytes that people saved into text, and keeping their text inert in what we render."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# An underscore inside a word starts no emphasis, so table names stay readable in the source.
_MARKDOWN_ACTIVE = re.compile(r"[\\`*\[\]<>|~!&#$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//)|(?<=www)\.")
_INERT_INLINE = re.compile(r"(\\\\)|(?<!^)\\([!#$|>]|&(?![\w\\#]+;))")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def decode_text(raw: bytes) -> str:
    """Decodes UTF-8, or UTF-16 and UTF-32 as Windows writes them. Raises `UnicodeDecodeError` rather than guess."""
    return raw.decode(json.detect_encoding(raw))


def printable(text: str) -> str:
    """Without terminal escapes or marks that reorder the text around them."""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def markdown_text(text: object) -> str:
    """One line of Markdown that shows exactly this text, in a paragraph or a table cell."""
    escaped = _MARKDOWN_ACTIVE.sub(lambda match: "\\" + match.group(), one_line(str(text)))
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)


def markdown_inline(text: str) -> str:
    """The same for a whole paragraph that may also be shown as it is, and so with the fewest escapes."""
    return _INERT_INLINE.sub(lambda match: match[1] or match[2], markdown_text(text))


def markdown_code(text: str, language: str = "") -> str:
    """A fenced block that the text cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def markdown_table(header: list[str], rows: list[list[object]]) -> str:
    """A table whose cells are text."""
    lines = [header, ["---"] * len(header), *([markdown_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def moment(time: datetime) -> str:
    """How stored text names a time. Never an age, which would need rewriting every day."""
    return time.astimezone(UTC).strftime("%Y-%m-%d %H:%MZ")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some_of(names: list[str], limit: int = 5) -> str:
    """`a, b, c and 4 more`."""
    shown = ", ".join(names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def sentences(texts: Sequence[str], limit: int = 5) -> str:
    """Each with its full stop, and a count of the rest."""
    rest = [f"And {len(texts) - limit:,} more"] if len(texts) > limit else []
    return " ".join(f"{text.rstrip('.')}." for text in (*texts[:limit], *rest))


def byte_size(size: int | None) -> str:
    if size is None:
        return "unknown"
    units = ("B", "kB", "MB", "GB", "TB", "PB")
    power = min((len(str(abs(size))) - 1) // 3, len(units) - 1)
    return f"{size / 1000**power:.1f} {units[power]}" if power else f"{size} B"
