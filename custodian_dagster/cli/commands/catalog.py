"""`custodian catalog`: the embedded catalogue, which stands in for a server."""

import json
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from custodian_dagster.cli.options import Json
from custodian_dagster.cli.terminal import heading, note, print_json, progress_bar, say, show_table
from custodian_dagster.model.text import counted, shorten, some_of
from custodian_dagster.model.urns import short_name


def load(
    paths: Annotated[list[Path], typer.Argument(help="Export files, datapack folders or dbt target folders.")],
) -> None:
    """Load into the embedded catalogue: all of the paths, or nothing."""
    from custodian_dagster.catalog.embedded import EmbeddedCatalog
    from custodian_dagster.catalog_files import load_paths
    from custodian_dagster.settings import load_settings

    settings = load_settings()
    with progress_bar() as progress, EmbeddedCatalog(settings.embedded_path) as catalog:
        loaded = load_paths(catalog, paths, on_file=lambda file: progress(f"Loading {file.name}", 0, None))
    what = f"{counted(loaded.aspects, 'aspect')} from {counted(len(loaded.files), 'file')}"
    say(f"Loaded {what} into the embedded catalogue at {settings.embedded_path}.")
    show_table(["Entity type", "Entities"], [[kind, f"{count:,}"] for kind, count in loaded.entities.items()], None)
    for text in loaded.notes:
        note(text)
    if settings.uses_server:
        note("A server is configured, so runs read that and not this catalogue. Unset DATAHUB_GMS_URL to use it.")


def export() -> None:
    """Print the embedded catalogue as a JSON list of proposals."""
    from custodian_dagster.catalog.embedded import EmbeddedCatalog
    from custodian_dagster.catalog_files import export_proposals
    from custodian_dagster.settings import load_settings

    settings = load_settings()
    with EmbeddedCatalog(settings.embedded_path) as catalog:
        if settings.uses_server:
            note("This is the embedded catalogue, not the server's. DataHub's own `datahub` source exports a server.")
        elif not catalog.counts():
            note(f"The embedded catalogue at {settings.embedded_path} is empty. `custodian catalog load` fills it.")
        sys.stdout.write("[")
        for number, proposal in enumerate(export_proposals(catalog)):
            sys.stdout.write(f"{',' if number else ''}\n{json.dumps(proposal)}")
        sys.stdout.write("\n]\n")


def show(table: Annotated[str, typer.Argument(help="An urn, or any unambiguous name.")], as_json: Json = False) -> None:
    """Show what the catalogue in use holds on a table and its siblings."""
    from datetime import UTC, datetime

    from custodian_dagster.catalog.census import CENSUS_ASPECTS
    from custodian_dagster.catalog.opening import open_catalog
    from custodian_dagster.detection.looking_up import look_up, look_up_with_lineage
    from custodian_dagster.detection.run import Run
    from custodian_dagster.settings import load_settings
    from custodian_dagster.storage.state import StateStore

    settings, now = load_settings(), datetime.now(UTC)
    with progress_bar() as progress, closing(open_catalog(settings)) as catalog:
        run = Run(settings, catalog, StateStore(settings.storage_url), now, now, progress=progress)
        estate = look_up(run, [table]) if as_json else look_up_with_lineage(run, [table])
        members = estate.table(estate.resolve(table).urn)
        stored = catalog.get([member.urn for member in members], CENSUS_ASPECTS[members[0].type])
        owners = {member.urn: run.owner_names.of(member.owners) for member in members}
    if as_json:
        print_json({urn: entity.aspects for urn, entity in stored.items()})
        return
    say(f"From {estate.source}.")
    for member in members:
        heading(estate.label(member.urn), member.urn)
        deprecation = member.deprecation
        facts = {
            "Description": shorten(" ".join(member.descriptions[:1]), 500),
            "Owners": ", ".join(owners[member.urn]),
            "Domain": ", ".join(map(estate.name, member.domains)),
            "Tags": ", ".join(map(estate.name, member.tags)),
            "Terms": ", ".join(map(estate.name, member.terms)),
            **{short_name(urn): ", ".join(map(str, values)) for urn, values in member.properties.items()},
            "Deprecated": f"by {short_name(deprecation.actor)}: {deprecation.note}" if deprecation else "",
            "Columns": some_of([column.name for column in member.columns or ()], 40),
            "Reads": some_of([estate.label(urn) for urn in estate.lineage.producers(member.urn)], 20),
            "Feeds": some_of([estate.label(urn) for urn in estate.lineage.consumers(member.urn)], 20),
        }
        show_table(["Fact", "Value"], [[label, text] for label, text in facts.items() if text], None)


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Load, export and inspect the embedded catalogue.")
    for command in (load, export, show):
        group.command()(command)
    app.add_typer(group, name="catalog", rich_help_panel="Set up")
