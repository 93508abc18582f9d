"""`custodian approve`."""

import shlex
from typing import Annotated

import typer

from custodian_dagster.model.errors import CustodianError, UsageError


def approve(
    by: Annotated[
        str, typer.Option(metavar="NAME", help="Your DataHub user name. It becomes the deprecation's actor.")
    ],
    tables: Annotated[
        list[str] | None,
        typer.Argument(metavar="TABLE", help="Urns or names. With none, asks about each staged one."),
    ] = None,
    notice: Annotated[
        str,
        typer.Option(metavar="LENGTH", help="The time until removal, such as 45d.", show_default="30 days, or as set"),
    ] = "",
    replacement: Annotated[str, typer.Option(metavar="TABLE", help="What readers should use instead.")] = "",
    why: Annotated[str, typer.Option(metavar="TEXT", help="Your own words, added to the deprecation's note.")] = "",
) -> None:
    """Deprecate staged tables, if they are still unused. Always writes."""
    if replacement and not tables:
        raise UsageError("--replacement belongs to particular tables. Name them, or leave it out.")

    from custodian_dagster.retirement.people import approver_urn
    from custodian_dagster.retirement.review import length_of
    from custodian_dagster.settings import load_settings

    settings = load_settings()
    # The job checks these too. Here it saves a person from answering a whole walk in vain.
    approver_urn(by, settings.retirement)
    length_of(notice, "--notice", settings.retirement.notice)

    from custodian_dagster.cli.deciding import decide
    from custodian_dagster.cli.terminal import note
    from custodian_dagster.cli.walk import walk
    from custodian_dagster.defs.extensions.retirement import JOB, approve_tables

    terms = {"approver": by, "notice": notice, "replacement": replacement, "why": why}
    if tables:
        decide(settings, JOB, {"tables": tables, **terms}, op=approve_tables)
        return
    answers = walk(settings)
    try:
        if answers.rejected:
            rejections = {"tables": list(answers.rejected), "by": by, "why": "", "reasons": answers.rejected}
            decide(settings, "custodian_reject", rejections)
        if answers.approved:
            decide(settings, JOB, {"tables": answers.approved, **terms}, op=approve_tables)
    except CustodianError:
        if answers.approved:
            note(f"So that your answers are not lost, you chose to approve: {shlex.join(answers.approved)}")
        raise


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Decide")(approve)
