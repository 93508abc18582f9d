"""`custodian diff`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from custodian_dagster.cli.options import Json
from custodian_dagster.model.errors import UsageError
from custodian_dagster.model.findings import Severity

_FAIL_ON = "Exit 3 at this level: critical for a column that is still read, warning for a changed metric, or info."


def diff(
    base: Annotated[Path, typer.Argument(metavar="BASE", help="A `target` folder or a manifest.json, before.")],
    head: Annotated[Path, typer.Argument(metavar="HEAD", help="The same, with the change.")],
    as_json: Json = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a comment for a pull request.")] = False,
    fail_on: Annotated[Severity | None, typer.Option(case_sensitive=False, metavar="LEVEL", help=_FAIL_ON)] = None,
) -> None:
    """Say what a change to a dbt project does to its metrics and to the readers of its columns. Writes nothing."""
    if as_json and markdown:
        raise UsageError("Give --json or --markdown, not both.")

    from custodian_dagster.settings import load_settings

    settings = load_settings()

    from custodian_dagster.catalog.opening import open_catalog
    from custodian_dagster.cli.terminal import complain, print_json
    from custodian_dagster.diff import view
    from custodian_dagster.diff.comparison import diff_projects
    from custodian_dagster.render.terminal import say_verbatim, show_sections

    with ExitStack() as stack:
        has_catalogue = settings.uses_server or settings.embedded_path.exists()
        catalog = stack.enter_context(closing(open_catalog(settings))) if has_catalogue else None
        found = diff_projects(base, head, settings, catalog)
    if as_json:
        print_json(view.as_json(found))
    elif markdown:
        say_verbatim(view.as_markdown(found))
    else:
        show_sections(view.sections(found))
    if fail_on and found.reaches(fail_on):
        raise typer.Exit(3)
    if found.catalogue_is_partial:
        complain("The catalogue could not be read whole, so this is no all-clear. Run `custodian health`.")
        raise typer.Exit(1)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Find")(diff)
