"""`custodian ui`."""

import socket
from typing import Annotated

import typer

from custodian_dagster.cli.terminal import say
from custodian_dagster.model.errors import UsageError

# Dagster has no login, and whoever reaches the port can approve a retirement.
_LOOPBACK = "127.0.0.1"


def ui(port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 3000) -> None:
    """Open the Dagster UI, with the schedules and sensors. With nothing configured, on the demo."""
    from custodian_dagster.cli.environment import has_only_the_demo, use_demo
    from custodian_dagster.settings import load_settings

    if has_only_the_demo():
        use_demo()
    settings = load_settings()
    _require_free(port)

    from custodian_dagster.cli.services import become, claim_daemon, describe_watch

    address = ("--host", _LOOPBACK, "--port", str(port))
    if claim_daemon(settings):
        describe_watch(settings)
        say(f"Starting Dagster on http://{_LOOPBACK}:{port}. Ctrl-C stops it.")
        become(settings, "custodian_dagster.cli.dagster_dev", "dev", *address)
    say(f"Another process is keeping watch, so only the UI starts, on http://{_LOOPBACK}:{port}. Ctrl-C stops it.")
    become(settings, "custodian_dagster.cli.webserver", *address)


def _require_free(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((_LOOPBACK, port))
        except OSError as error:
            raise UsageError(f"Port {port} cannot be used: {error.strerror}. Choose another with --port.") from None


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Keep watch")(ui)
