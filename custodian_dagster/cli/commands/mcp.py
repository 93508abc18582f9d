"""`custodian mcp`."""

from importlib.util import find_spec

import typer

from custodian_dagster.model.errors import UsageError


def mcp() -> None:
    """Let an assistant ask about tables, incidents and metrics: a read-only MCP server on stdin and stdout."""
    if find_spec("mcp") is None:
        raise UsageError("The MCP server needs its SDK. Install it with `pip install 'custodian-dagster[mcp]'`.")

    from custodian_dagster.assistant.server import build_server
    from custodian_dagster.settings import load_settings

    build_server(load_settings()).run("stdio")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Keep watch")(mcp)
