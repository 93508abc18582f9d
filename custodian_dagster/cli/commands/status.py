"""`custodian status`."""

from typing import Annotated

import typer

from custodian_dagster.cli.options import Json
from custodian_dagster.model.errors import UsageError
from custodian_dagster.model.findings import Severity
from custodian_dagster.status.answers import Status, TableStatus

_VERDICTS = {"broken": Status.BROKEN, "at_risk": Status.AT_RISK, "unknown": Status.UNKNOWN}
_LEVELS = (*_VERDICTS, *reversed(Severity))
_FAIL_ON = (
    "Exit 3 at this verdict or a worse one: broken, at_risk or unknown. "
    "Or for a problem of this severity that is not snoozed: critical or warning."
)


def status(
    tables: Annotated[
        list[str], typer.Argument(metavar="TABLE…", help="Tables, dashboards or ML models: urns, or unambiguous names.")
    ],
    as_json: Json = False,
    fail_on: Annotated[str | None, typer.Option(metavar="LEVEL", help=_FAIL_ON)] = None,
) -> None:
    """Say whether a table can be trusted now, and what is wrong on it or upstream. Reads stored results only."""
    level = None if fail_on is None else fail_on.strip().lower().replace("-", "_").replace(" ", "_")
    if level is not None and level not in _LEVELS:
        raise UsageError(f"--fail-on: there is no level {fail_on!r}. Choose from {', '.join(_LEVELS)}.")

    from custodian_dagster.cli.status_output import show_status
    from custodian_dagster.cli.terminal import print_json
    from custodian_dagster.render.commands import program
    from custodian_dagster.settings import load_settings
    from custodian_dagster.status.asking import open_statuses

    settings = load_settings()
    with open_statuses(settings) as statuses:
        answers = [statuses.of(table) for table in tables]
    if as_json:
        print_json({"format": 1, "tables": answers})
    else:
        for number, answer in enumerate(answers):
            show_status(answer, is_first=not number, called=program(settings))
    if level and any(_reaches(answer, level) for answer in answers):
        raise typer.Exit(3)


def _reaches(answer: TableStatus, level: str) -> bool:
    if level in _VERDICTS:
        return answer.status.reaches(_VERDICTS[level])
    return any(each.severity.rank >= Severity(level).rank for each in answer.problems if not each.snoozed_until)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Find")(status)
