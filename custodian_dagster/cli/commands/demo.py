"""`custodian demo`."""

import os
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from custodian_dagster.cli.options import Json, NoLlm
from custodian_dagster.cli.terminal import complain, heading, print_json, say


def demo(
    days: Annotated[int, typer.Option(min=1, max=10, help="Past days to run first, for baselines and plots.")] = 4,
    as_json: Json = False,
    no_llm: NoLlm = False,
) -> None:
    """Build a small shop with planted faults, and run everything on it. Never touches your DataHub."""
    from custodian_dagster.cli.environment import demo_folder
    from custodian_dagster.cli.launch import execute, failure_of, run_daily
    from custodian_dagster.cli.run_output import conclude, run_json, show_run
    from custodian_dagster.defs.dbt import build_job, run_dbt
    from custodian_dagster.defs.extensions.investigation import STEP, investigation_job
    from custodian_dagster.demo.build import begin_day, load_catalog, prepare
    from custodian_dagster.demo.scenes.billing_migration import BROKEN, SYMPTOM
    from custodian_dagster.demo.stage import Stage
    from custodian_dagster.detectors.registry import all_detectors
    from custodian_dagster.settings import load_settings

    stage = Stage(demo_folder(), datetime.now(UTC).replace(microsecond=0))
    # The demo's dbt build must land in the demo's own file.
    os.environ.pop("SHOP_DUCKDB", None)
    _step(f"Building the shop with dbt in {stage.folder}")
    prepare(stage, days)
    settings = load_settings(stage.settings_file)
    # Each later dbt command takes up the parse that it finds in the project's own folder.
    run_dbt(settings, ["parse"], stage.project / "target")
    if error := failure_of(execute(settings, build_job)):
        raise error
    _step("Cataloguing it with DataHub's dbt source")
    run_dbt(settings, ["docs", "generate"], stage.project / "target")
    load_catalog(stage, settings)
    _step("Running the past days, then today")
    # SQL has no history here, so the past days leave the metrics out.
    measured = [name for name in all_detectors() if name != "metrics"]
    for days_ago in range(days, 0, -1):
        begin_day(stage, settings, days_ago)
        past = run_daily(settings, measured, stage.now - timedelta(days=days_ago), {"write": False, "use_llm": False})
        if past.error:
            raise past.error
    begin_day(stage, settings, 0)
    today = run_daily(settings, list(all_detectors()), None, {"write": True, "use_llm": not no_llm})
    _step(f"Investigating {BROKEN}")
    asked = {STEP: {"table": BROKEN, "context": SYMPTOM}}
    investigated = execute(settings, investigation_job, options={"write": True, "use_llm": not no_llm}, ops=asked)
    if error := failure_of(investigated):
        raise error
    if as_json:
        print_json(run_json(today))
    else:
        filed = investigated.output_for_node(STEP)
        show_run(today, settings)
        heading("Investigation", filed.headline)
        say(f"  “{filed.investigation.cause.quote}”\n" if filed.investigation.cause else "")
        say("Next: `custodian --demo ui` opens it in Dagster, and `custodian --demo COMMAND` runs any command on it.")
    raise typer.Exit(conclude(today))


def _step(text: str) -> None:
    complain(text, "Demo", "bold")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Set up")(demo)
