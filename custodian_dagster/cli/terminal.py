"""Printing. Results go to stdout, progress and complaints to stderr, and catalogue text is never read as markup."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from custodian_dagster.model.text import printable
from custodian_dagster.render.tables import Lazy
from custodian_dagster.render.terminal import ROWS, heading, open_console, print_text, say, say_verbatim, show_table

__all__ = ["ROWS", "complain", "heading", "note", "print_json", "progress_bar", "say", "say_verbatim", "show_table"]
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_ROWS_AT_ONCE = 1000
_encode = msgspec.json.Encoder(enc_hook=float).encode


def complain(text: str, label: str = "Error", style: str = "bold red") -> None:
    print_text(Text.assemble((f"{label}: ", style), printable(text)), stderr=True)


def note(text: str) -> None:
    complain(text, "Note", "bold yellow")


documents_printed = 0
"""By `print_json`, so that a command which fails after its document prints no second one."""


def print_json(document: object) -> None:
    """In ASCII, which survives any terminal's encoding. A number that is not finite becomes null."""
    global documents_printed
    documents_printed += 1
    for piece in _pieces(document):
        text = piece.decode()
        sys.stdout.write(
            text if text.isascii() else _NOT_ASCII.sub(lambda match: json.dumps(match.group())[1:-1], text)
        )
    print()


def _pieces(value: object) -> Iterator[bytes]:
    """A `Lazy` list is made and printed a part at a time."""
    if isinstance(value, Lazy):
        yield b"["
        for start in range(0, len(value), _ROWS_AT_ONCE):
            yield b"," * bool(start) + _encode(value[start : start + _ROWS_AT_ONCE])[1:-1]
        yield b"]"
    elif isinstance(value, dict) and any(isinstance(each, Lazy) for each in value.values()):
        for place, (key, each) in enumerate(value.items()):
            yield (b"," if place else b"{") + _encode(key) + b":"
            yield from _pieces(each)
        yield b"}"
    else:
        yield _encode(value)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int | None], None]]:
    """One line on stderr that shows the step at work. Silent when stderr is not a terminal."""
    console = open_console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[count]}"),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
    ) as bar:
        tasks = {"Starting": bar.add_task("Starting", total=None, count="")}

        def advance(label: str, done: int, total: int | None) -> None:
            if label not in tasks:
                bar.remove_task(tasks.popitem()[1])
                tasks[label] = bar.add_task(printable(label), total=total, count="")
            count = f"{done:,} of {total:,}" if total else f"{done:,}" if done else ""
            bar.update(tasks[label], completed=done, count=count)

        yield advance
