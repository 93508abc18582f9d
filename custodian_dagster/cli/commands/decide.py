"""`custodian reject`, `restore`, `snooze`, `decisions` and `purge`."""

import getpass
from typing import Annotated, Any

import typer

from custodian_dagster.cli.options import Json, split
from custodian_dagster.detectors.registry import DETECTORS
from custodian_dagster.model.errors import UsageError

Tables = Annotated[list[str], typer.Argument(metavar="TABLE", help="Urns, or any names that are unambiguous.")]
By = Annotated[str, typer.Option(metavar="NAME", help="Your DataHub user name.")]
Why = Annotated[str, typer.Option(metavar="TEXT", help="The reason, for whoever comes across it later.")]
Until = Annotated[str, typer.Option(metavar="DATE", help="When it ends, in ISO form; UTC by default.")]
KeepFor = Annotated[
    str, typer.Option("--for", metavar="LENGTH", help="Or how long it lasts.", show_default="180 days, or as set")
]


def _decide(job: str, *, dry_run: bool = False, **config: Any) -> None:
    from custodian_dagster.settings import load_settings

    settings = load_settings()

    from custodian_dagster.cli.deciding import decide

    decide(settings, job, config, dry_run=dry_run)


def reject(
    tables: Tables,
    by: By,
    why: Why = "",
    until: Until = "",
    length: KeepFor = "",
    clear: Annotated[bool, typer.Option("--clear", help="Take back an earlier rejection or restore.")] = False,
) -> None:
    """Keep staged tables: unstage them, and remember who asked, why and until when. Always writes."""
    _check_clear(clear, until, length)
    if not clear and not why.strip():
        raise UsageError("reject needs --why: say in a few words why the table is needed.")
    _decide("custodian_reject", tables=tables, by=by, why=why, until=until, keep_for=length, clear=clear)


def restore(tables: Tables, by: By, why: Why = "", until: Until = "", length: KeepFor = "") -> None:
    """Undo an approval, and keep the tables as a rejection does. Always writes."""
    _decide("custodian_restore", tables=tables, by=by, why=why, until=until, keep_for=length)


def snooze(
    tables: Annotated[
        list[str] | None, typer.Argument(metavar="TABLE", help="Urns or names. With none, lists the snoozes.")
    ] = None,
    until: Until = "",
    length: Annotated[str, typer.Option("--for", metavar="LENGTH", help="Or how long it lasts, such as 7d.")] = "",
    why: Why = "",
    by: Annotated[str, typer.Option(metavar="NAME", help="Your DataHub user name.", show_default="your login")] = "",
    only: Annotated[
        list[str] | None, typer.Option(metavar="DETECTORS", help=f"Quiet only these of {', '.join(DETECTORS)}.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="End the snooze.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the list as one JSON document.")] = False,
) -> None:
    """Quiet the findings on a table until a date: no new incident, no alert, no failed check. Always writes."""
    if not tables:
        if until or length or why or only or clear:
            raise UsageError("Name the table, as in `custodian snooze TABLE --for 7d --why TEXT`.")
        from custodian_dagster.cli.decisions_output import list_snoozes
        from custodian_dagster.settings import load_settings

        list_snoozes(load_settings(), as_json)
        return
    if as_json:
        raise UsageError("--json is for the list of snoozes. Leave out the table, or --json.")
    _check_clear(clear, until, length)
    if not clear and not why.strip():
        raise UsageError("snooze needs --why: say in a few words why the findings can wait.")
    by = "" if clear else by or _login()
    _decide(
        "custodian_snooze", tables=tables, by=by, why=why, until=until, snooze_for=length, only=split(only), clear=clear
    )


def decisions(as_json: Json = False) -> None:
    """Show what is staged, retired and kept, any drop statements, and what the decisions suggest."""
    from custodian_dagster.cli.decisions_output import list_decisions
    from custodian_dagster.settings import load_settings

    list_decisions(load_settings(), as_json)


def purge(yes: Annotated[bool, typer.Option("--yes", help="Carry it out. Otherwise it is a preview.")] = False) -> None:
    """Remove Custodian's own tags and property values, and resolve its incidents."""
    _decide("custodian_purge", dry_run=not yes, confirm=yes)


def _check_clear(clear: bool, until: str, length: str) -> None:
    if clear and (until or length):
        raise UsageError("--clear ends it now, so it takes no --until or --for. Leave out one or the other.")


def _login() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        raise UsageError("This account has no login name. Say who you are with --by.") from None


def register(app: typer.Typer) -> None:
    for command in (reject, restore, snooze, decisions):
        app.command(rich_help_panel="Decide")(command)
    app.command(rich_help_panel="Set up")(purge)
