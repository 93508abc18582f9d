"""`custodian investigate`."""

from typing import Annotated

import typer

from custodian_dagster.cli.options import Json, NoLlm, Write
from custodian_dagster.model.errors import UsageError


def investigate(
    table: Annotated[
        str, typer.Argument(help="The broken table, dashboard or model: a name or an urn.", show_default=False)
    ] = "",
    context: Annotated[str, typer.Option(metavar="SYMPTOM", help="What is wrong, in your words.")] = "",
    close: Annotated[
        bool, typer.Option("--close", help="Close it and release its tags. Writes, unless --dry-run.")
    ] = False,
    write: Write = None,
    as_json: Json = False,
    no_llm: NoLlm = False,
) -> None:
    """Find what broke a table, with quoted evidence. --write saves the post-mortem and tags what is impacted."""
    if not (table.strip() or close):
        raise UsageError("Name the table to investigate: custodian investigate TABLE.")
    if close and context:
        raise UsageError("--context describes a fault, and --close ends its investigation. Give one of them.")

    from custodian_dagster.render.commands import program
    from custodian_dagster.settings import load_settings

    settings = load_settings()

    from custodian_dagster.cli.investigation_output import empty_json, investigation_json, show_investigation
    from custodian_dagster.cli.launch import execute, failure_of
    from custodian_dagster.cli.run_output import show_receipts
    from custodian_dagster.cli.terminal import note, print_json, say
    from custodian_dagster.defs.extensions.investigation import STEP, investigation_job

    writes = (close or settings.write) if write is None else write
    result = execute(
        settings,
        investigation_job,
        options={"write": writes, "use_llm": not no_llm},
        ops={STEP: {"table": table, "context": context, "close": close}},
        dry_run=not writes,
    )
    error = failure_of(result)
    filed = result.output_for_node(STEP) if any(event.is_successful_output for event in result.all_events) else None
    if as_json:
        document = investigation_json(filed) if filed else empty_json(table)
        print_json(document | {"run_id": result.run_id, "error": error and str(error)})
    elif filed:
        if filed.investigation:
            show_investigation(filed.investigation, program(settings))
        else:
            say(filed.headline)
        show_receipts(filed.receipts, "" if close else " Add --write to save the post-mortem and tag what is impacted.")
        if filed.document:
            say(f"\nPost-mortem: {filed.document}")
    for notice in (*filed.receipts.notices, *filter(None, [filed.usage])) if filed else ():
        note(str(notice))
    if error:
        raise error


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Find")(investigate)
