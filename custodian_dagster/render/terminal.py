"""Drawing sections, tables and lines in the terminal. Catalogue text is never read as markup."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from custodian_dagster.model.text import counted, one_line, printable, shorten
from custodian_dagster.render.blocks import Block, Code, Diff, Facts, Group, Place, drawn
from custodian_dagster.render.blocks import Text as Prose
from custodian_dagster.render.layout import table_lines, wrapped
from custodian_dagster.render.tables import Cell, Table, Tone

# A section leads to the settings, which would double the time of `--help`.
if TYPE_CHECKING:
    from custodian_dagster.render.section import Section

ROWS = 25
_LONGEST_CODE = 200
_ELSEWHERE = "in the report and in --json"
_COLOURS = {
    **dict.fromkeys(("STALE", "DRIFTED", "DIVERGENT", "critical", "failed", "ACTIVE", "FAILING"), "red"),
    **dict.fromkeys(("CANDIDATE", "UNKNOWN", "UNMEASURED", "UNCOVERED", "LEARNING", "warning", "pending"), "yellow"),
    **dict.fromkeys(
        ("FRESH", "STABLE", "CONFORMING", "SPARED", "IN_USE", "verified", "RESOLVED", "HEALTHY", "ok"), "green"
    ),
}
_TONES = {Tone.CRITICAL: "red", Tone.WARNING: "yellow", Tone.UNKNOWN: "magenta", Tone.INFO: "blue", Tone.GOOD: "green"}


def open_console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def _width(console: Console) -> int:
    """In a log or a pipe there is no window to fit, and a folded sentence cannot be searched for."""
    return console.width if console.is_terminal else sys.maxsize


def print_text(text: Text, *, stderr: bool = False) -> None:
    console = open_console(stderr=stderr)
    console.print(Text("\n").join(wrapped(text, _width(console))), soft_wrap=True)


def say(text: str = "", style: str = "") -> None:
    print_text(Text(printable(text), style))


def say_verbatim(text: str) -> None:
    """For SQL, where an added line break could change a quoted name."""
    open_console().print(Text(printable(text)), soft_wrap=True)


def heading(title: str, headline: str = "") -> None:
    print_text(Text.assemble("\n", (one_line(title), "bold"), headline and f"  {printable(headline)}"))


def show_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], limit: int | None = ROWS, total: int = 0
) -> None:
    """Verdicts and outcomes are coloured. Prints nothing when there are no rows."""
    if not rows:
        return
    console = open_console()
    shown = [[Text(printable(str(cell)), _colour(cell)) for cell in row] for row in rows[:limit]]
    rule = "-" if console.options.ascii_only else "─"
    lines = table_lines([*map(one_line, header)], shown, _width(console), rule)
    console.print(Text("\n").join(lines), soft_wrap=True)
    if rest := (total or len(rows)) - len(shown):
        say(f"… and {rest:,} more, {_ELSEWHERE}.", "dim")


def _colour(cell: object) -> str:
    return _TONES.get(cell.tone or Tone.PLAIN, "") if isinstance(cell, Cell) else _COLOURS.get(str(cell), "")


def show_sections(sections: "Iterable[Section]") -> None:
    for each in sections:
        heading(each.title, each.headline)
        show_blocks(each.blocks)


def show_blocks(blocks: Iterable[Block], limit: int | None = ROWS) -> None:
    """Charts and pictures are left to the report."""
    for block in drawn(blocks, Place.TERMINAL):
        match block:
            case Group():
                # A plain table needs no title beyond its section's.
                if block.title and (block.key or not block.table):
                    heading(block.title, block.meaning)
                show_blocks(block.blocks, limit)
                if block.noun and (rest := block.total - len(block.blocks)):
                    say(f"… and {counted(rest, f'more {block.noun}')}, {_ELSEWHERE}.", "dim")
            case Table():
                if block.caption:
                    say(one_line(block.caption), "bold")
                show_table(block.header, block.rows, limit, block.total)
            case Prose(text, label, quiet):
                say(one_line(f"{label}. {text}" if label else text), "dim" if quiet else "")
            case Facts(pairs):
                say("\n".join(one_line(f"{name}: {text}") for name, text in pairs if text))
            case Code(parts):
                say_verbatim("\n".join(parts))
            case Diff():
                for line in block.lines():
                    say(shorten(line, _LONGEST_CODE), {"-": "red", "+": "green"}.get(line[0], ""))
