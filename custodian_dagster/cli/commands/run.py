"""`custodian run` and `custodian sweep`."""

from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from custodian_dagster.cli.options import Json, NoLlm, Write, split
from custodian_dagster.detectors.registry import DETECTORS
from custodian_dagster.model.errors import CustodianError, UsageError
from custodian_dagster.model.findings import Severity
from custodian_dagster.model.times import parse_as_of


def _scope_option(flag: str, text: str) -> Any:
    return typer.Option(flag, help=f"{text} May be repeated.", rich_help_panel="Scope (lineage is still read whole)")


AsOf = Annotated[str | None, typer.Option(metavar="TIME", help="Judge this past time, in ISO form; UTC by default.")]
FailOn = Annotated[
    Severity | None,
    typer.Option(
        case_sensitive=False, metavar="SEVERITY", help="Exit 3 if a finding is this severe: info, warning or critical."
    ),
]
Platforms = Annotated[list[str] | None, _scope_option("--platform", "Only tables on this platform.")]
Domains = Annotated[list[str] | None, _scope_option("--domain", "Only tables in this domain, by name or urn.")]
Envs = Annotated[list[str] | None, _scope_option("--env", "Only tables in this environment, such as PROD.")]
Names = Annotated[list[str] | None, _scope_option("--name", "Only tables whose name fits this glob.")]
Models = Annotated[list[str] | None, _scope_option("--model", "Only the inputs of this ML model.")]


def run(
    only: Annotated[
        list[str] | None, typer.Option(metavar="DETECTORS", help=f"The detectors to run: {', '.join(DETECTORS)}.")
    ] = None,
    as_of: AsOf = None,
    write: Write = None,
    fail_on: FailOn = None,
    as_json: Json = False,
    no_llm: NoLlm = False,
    platforms: Platforms = None,
    domains: Domains = None,
    envs: Envs = None,
    names: Names = None,
    models: Models = None,
) -> None:
    """Run the daily job once. A dry run that shows its plan, unless --write."""
    asked = [name.lower() for name in split(only)]
    if unknown := [name for name in asked if name not in DETECTORS]:
        raise UsageError(f"--only: there is no detector {unknown[0]!r}. Choose from {', '.join(DETECTORS)}.")
    time = parse_as_of(as_of, datetime.now(UTC)) if as_of is not None else None

    from custodian_dagster.settings import load_settings

    settings = load_settings()

    from custodian_dagster.cli.launch import run_daily, unstarted
    from custodian_dagster.cli.run_output import conclude, run_json, show_run
    from custodian_dagster.cli.terminal import print_json
    from custodian_dagster.detectors.registry import all_detectors

    scope = {"platforms": platforms, "domains": domains, "envs": envs, "names": names, "models": models}
    options = {
        "write": settings.write if write is None else write,
        "use_llm": not no_llm,
        **{key: split(values) for key, values in scope.items()},
    }
    try:
        outcome = run_daily(settings, [name for name in all_detectors() if name in asked or not asked], time, options)
    except CustodianError as error:
        outcome = unstarted(time, error)
    if as_json:
        print_json(run_json(outcome))
    else:
        show_run(outcome, settings)
    raise typer.Exit(conclude(outcome, fail_on))


def sweep(
    as_of: AsOf = None,
    write: Write = None,
    fail_on: FailOn = None,
    as_json: Json = False,
    no_llm: NoLlm = False,
    platforms: Platforms = None,
    domains: Domains = None,
    envs: Envs = None,
    names: Names = None,
    models: Models = None,
) -> None:
    """Find tables that nothing needs. The same as `run --only sweep`."""
    run(["sweep"], as_of, write, fail_on, as_json, no_llm, platforms, domains, envs, names, models)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Find")(run)
    app.command(rich_help_panel="Find")(sweep)
