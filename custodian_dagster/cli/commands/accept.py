"""`custodian accept`."""

import getpass
from typing import Annotated

import typer

from custodian_dagster.cli.options import split


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""


def accept(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="An urn, or any unambiguous name.")] = "",
    schema: Annotated[bool, typer.Option("--schema", help="Only its schema breaks.")] = False,
    drift: Annotated[bool, typer.Option("--drift", help="Only its drift.")] = False,
    volume: Annotated[bool, typer.Option("--volume", help="Only its new number of rows.")] = False,
    metric: Annotated[
        str, typer.Option(metavar="NAME", help="Its difference from this metric, or its new definition.")
    ] = "",
    columns: Annotated[list[str] | None, typer.Option("--column", help="Only this column. May be repeated.")] = None,
    since: Annotated[str, typer.Option(metavar="DATE", help="Start the drift baseline on this day.")] = "",
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who decides.", show_default="your login")] = None,
    why: Annotated[str, typer.Option(metavar="TEXT", help="The reason, for the record.")] = "",
    census: Annotated[bool, typer.Option("--census", help="A catalogue that has shrunk, in place of a table.")] = False,
) -> None:
    """Take a schema break, a drift, a volume or a metric's difference as intended. Always writes."""
    from custodian_dagster.settings import load_settings

    settings = load_settings()

    from custodian_dagster.cli.launch import execute, failure_of
    from custodian_dagster.cli.run_output import complain_of_writes, show_receipts
    from custodian_dagster.cli.terminal import say
    from custodian_dagster.defs.extensions.accept import OP, accept_job

    request = {"table": table, "by": _login() if by is None else by, "why": why, "columns": split(columns)}
    kinds = {"only_schema": schema, "only_drift": drift, "only_volume": volume, "metric": metric, "since": since}
    result = execute(settings, accept_job, ops={OP: request | kinds | {"census": census}})
    if error := failure_of(result):
        raise error
    accepted = result.output_for_node(OP)
    say("Accepted as intended:", "bold")
    for sentence in accepted.sentences:
        say(f"  {sentence}")
    show_receipts(accepted.receipts)
    complain_of_writes(accepted.receipts)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Decide")(accept)
