"""The command's root: global options, and errors as one message."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from custodian_dagster import __version__
from custodian_dagster.cli import terminal
from custodian_dagster.cli.terminal import complain, note
from custodian_dagster.model.errors import CustodianError
from custodian_dagster.plugins import modules_of

_PANELS = {"Find": 0, "Decide": 1, "Keep watch": 2, "Set up": 3}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"custodian {__version__}")
        raise typer.Exit


def _global_options(
    config: Annotated[Path | None, typer.Option(help="The settings file, in place of CUSTODIAN_CONFIG.")] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Work on the estate that `custodian demo` built.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Looks after a DataHub catalogue: finds what is dead, stale, broken or drifting, and writes it back."""
    if demo:
        from custodian_dagster.cli.environment import use_demo

        use_demo()
    elif config:
        os.environ["CUSTODIAN_CONFIG"] = str(config.absolute())


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_global_options)
    for module in modules_of("custodian_dagster.cli.commands"):
        module.register(app)
    app.registered_commands.sort(key=lambda command: _PANELS.get(str(command.rich_help_panel), len(_PANELS)))
    return app


def _name_values(command: Any) -> None:
    """Typer's help would show Python's types, and `<bool>` beside a flag that takes no value."""
    for option in (*command.params, command.get_help_option(typer.Context(command))):
        if option.param_type_name == "option" and option.metavar is None:
            option.metavar = "" if option.is_flag else option.opts[0].lstrip("-").upper()
    for subcommand in getattr(command, "commands", {}).values():
        _name_values(subcommand)


def main(arguments: list[str] | None = None) -> None:
    # Most of what a command allocates is modules, which live to the end. Walking them, often and again at exit,
    # would take a fifth of a short run.
    gc.set_threshold(100_000, 20, 20)
    atexit.register(gc.freeze)
    # Arrow's own allocator holds on to tens of megabytes that Python's objects cannot use.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    arguments = sys.argv[1:] if arguments is None else arguments
    command = typer.main.get_command(build_app())
    _name_values(command)
    printed = terminal.documents_printed
    try:
        with _disk_troubles():
            command(arguments, prog_name="custodian")
    except CustodianError as error:
        complain(str(error))
        if "--json" in arguments and terminal.documents_printed == printed:
            terminal.print_json({"format": 1, "error": str(error)})
        _point_to_the_demo(arguments)
        sys.exit(error.exit_status)
    except SystemExit as stop:
        if stop.code in (1, 2):
            _point_to_the_demo(arguments)
        raise


@contextmanager
def _disk_troubles() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        from custodian_dagster.storage.troubles import file_trouble

        raise file_trouble(error) or error from None


def _point_to_the_demo(arguments: list[str]) -> None:
    """After `custodian demo`, the likeliest cause of a failure is a forgotten or misplaced --demo."""
    from custodian_dagster.cli.environment import has_only_the_demo

    with suppress(CustodianError):
        if arguments and not {"demo", "load"} & {*arguments[:2]} and has_only_the_demo():
            note("To work on the demo, put --demo before the command: `custodian --demo COMMAND`.")
