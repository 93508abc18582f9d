"""`custodian init`."""

from contextlib import closing
from datetime import UTC, datetime
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from custodian_dagster.cli.terminal import note, progress_bar, say, show_table
from custodian_dagster.model.errors import CustodianError, Refused
from custodian_dagster.model.text import counted

if TYPE_CHECKING:
    from collections.abc import Sequence

    from custodian_dagster.detectors.freshness.measure.proposals import Proposal
    from custodian_dagster.detectors.volume.rules.proposals import VolumeProposal
    from custodian_dagster.model.estate import Estate

_NO_WAREHOUSE = """\
A table's cadence is read from its rows, and no warehouse is configured. Add yours to {file}, then run \
`custodian init` again:
  warehouses: [{{platform: postgres, url: "${{WAREHOUSE_URL}}"}}]
Where ingestion records writes, a rule under `freshness:` needs no warehouse:
  - {{match: orders, clock: operation, every: 24h}}"""


def init(
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file to write. It must not exist.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many tables to propose rules for.")] = 20,
) -> None:
    """Propose freshness and volume rules that would have stayed quiet, in a file to review. Overwrites nothing."""
    from custodian_dagster.catalog.opening import open_catalog
    from custodian_dagster.detection.run import Run
    from custodian_dagster.detectors.freshness.measure.declarations import read_declarations
    from custodian_dagster.detectors.freshness.measure.proposals import propose_rules, render_proposals
    from custodian_dagster.detectors.freshness.rules.proposals import most_depended_on
    from custodian_dagster.detectors.freshness.settings import FreshnessRule
    from custodian_dagster.detectors.volume.measure.proposals import propose_volume, render_volume
    from custodian_dagster.settings import load_settings, settings_file
    from custodian_dagster.storage.state import StateStore

    if output and output.exists():
        raise Refused(f"{output} exists, and init overwrites nothing. Name another file, or remove that one.")
    settings, in_use, now = load_settings(), settings_file(), datetime.now(UTC)
    with progress_bar() as progress, closing(open_catalog(settings)) as catalog:
        run = Run(settings, catalog, StateStore(settings.storage_url), now, now, progress=progress)
        estate = run.census(may_be_empty=True)
        declared, dbt_problem = read_declarations(estate, settings)
        progress("Looking for time columns and cadences", 0, None)
        scope = run.in_scope(estate)
        proposals = propose_rules(estate, scope, declared, settings.warehouses, now, limit)
        progress("Looking for keys and segments", 0, None)
        # A freshness rule turns counting on, so volume is replayed as if these were already in force.
        rules = [FreshnessRule.model_validate(each.rule) for each in proposals if each.is_complete]
        adopted = settings.model_copy(update={"freshness": (*settings.freshness, *rules)})
        volumes = propose_volume(
            estate,
            scope,
            adopted,
            catalog,
            now,
            lambda tables: [urn for urn, _ in most_depended_on(estate, tables, limit)],
        )
    for problem in filter(None, (dbt_problem, *estate.coverage.gaps)):
        note(problem)
    if not estate.datasets:
        note(f"There is no dataset in {estate.source}. Set DATAHUB_GMS_URL, or run `custodian catalog load PATH`.")
    if in_use and not proposals and not volumes:
        say(f"Nothing to propose{': every table has a rule, or a promise and a clock' if estate.datasets else ''}.")
        return

    _show(estate, proposals, volumes, is_measured=bool(settings.warehouses))
    ready = sum(each.is_complete for each in proposals)
    if in_use and not output and not settings.warehouses:
        say("No file was written.")
    else:
        path = output or _free_path(in_use)
        _create(path, render_proposals(proposals, has_warehouses=bool(settings.warehouses)) + render_volume(volumes))
        counts = f": {counted(ready + len(volumes), 'rule')} to review, and {len(proposals) - ready:,} to complete"
        say(f"Wrote {path}{counts if proposals or volumes else ''}.")
        if in_use:
            say(f"Copy the rules that you agree with under `freshness:` and `volume:` in {in_use}.")
    if not settings.warehouses:
        say(_NO_WAREHOUSE.format(file=in_use or "custodian.yaml"))


def _show(
    estate: "Estate", proposals: "Sequence[Proposal]", volumes: "Sequence[VolumeProposal]", *, is_measured: bool
) -> None:
    if proposals or not volumes:
        # With no warehouse nothing was measured, which the last lines say once.
        shown = ["Table", "Downstream", "Column", "Proposed", "Would have fired", "Seen"][: None if is_measured else 3]
        rows = [
            [
                *(estate.label(each.urn), f"{each.dependants:,}", each.column or "", each.promise or ""),
                *(str(each.replay) if each.replay and each.promise else "", each.notes[0]),
            ]
            for each in proposals
        ]
        show_table(shown, [row[: len(shown)] for row in rows], None)
        say()
    if volumes:
        rows = [
            [estate.label(each.urn), each.counted_by, ", ".join(each.key), ", ".join(each.by), each.fired]
            for each in volumes
        ]
        show_table(["Table", "Rows counted", "Key", "Segments", "Would have fired"], rows, None)
        say()


def _create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise CustodianError(f"Cannot write {path}: {error.strerror}. Name another file with --output.") from None


def _free_path(in_use: Path | None) -> Path:
    """With no settings there is no warehouse and so no cadence: nothing unreviewed can come into force."""
    if in_use is None:
        return Path("custodian.yaml")
    paths = (
        in_use.with_name(f"custodian.proposed{suffix}.yaml") for suffix in chain([""], (f"-{n}" for n in count(2)))
    )
    return next(path for path in paths if not path.exists())


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Set up")(init)
