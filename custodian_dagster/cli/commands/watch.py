"""`custodian watch`."""

from typing import Annotated

import typer

from custodian_dagster.cli.terminal import say
from custodian_dagster.model.errors import Refused


def watch(
    quiet: Annotated[bool, typer.Option("--quiet", help="Log only warnings and errors.")] = False,
    once: Annotated[bool, typer.Option("--once", help="Look for changes once, judge them and exit. For cron.")] = False,
) -> None:
    """Run the schedules and sensors until stopped, without the web UI. It opens no port."""
    from custodian_dagster.settings import load_settings

    settings = load_settings()
    if once:
        from custodian_dagster.cli.watching import watch_once

        raise typer.Exit(watch_once(settings))

    from custodian_dagster.cli.services import become, claim_daemon, describe_watch

    if not claim_daemon(settings):
        raise Refused("Another `custodian watch` or `custodian ui` is already keeping watch here. Stop it first.")
    describe_watch(settings)
    say("Keeping watch. Ctrl-C stops it.")
    become(settings, "dagster._daemon", "run", "--log-level", "warning" if quiet else "info")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Keep watch")(watch)
