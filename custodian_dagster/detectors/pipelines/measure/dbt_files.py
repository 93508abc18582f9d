"""The results of dbt's own runs, from its files."""

from pathlib import Path
from typing import NamedTuple

from custodian_dagster.dbt.artifacts import read_artifact
from custodian_dagster.dbt.run_results import MALFORMED, RUN_RESULTS, dbt_nodes, reports_of, unknown_statuses
from custodian_dagster.model.errors import SettingsError
from custodian_dagster.model.run_reports import RunReport
from custodian_dagster.settings import Settings


class DbtReports(NamedTuple):
    reports: list[RunReport]
    problems: list[str]
    nodes: frozenset[str] = frozenset()
    """The unique ids in the manifest."""
    notices: tuple[str, ...] = ()


def read_dbt_files(settings: Settings, *, needs_nodes: bool) -> DbtReports:
    manifest_path = settings.dbt.manifest_path
    usual = [manifest_path.with_name(RUN_RESULTS)] if manifest_path else []
    if settings.dbt.project_dir:
        # Where dbt writes when its models are materialized in Dagster.
        usual.append(settings.home / "dbt" / "build" / RUN_RESULTS)
    paths = [*filter(Path.is_file, usual), *(file for path in settings.pipelines.run_results for file in _files(path))]
    if not (paths or needs_nodes):
        return DbtReports([], [])
    reports, problems = [], []
    notices: list[str] = []
    try:
        manifest = read_artifact(manifest_path) if manifest_path and manifest_path.is_file() else {}
        nodes = frozenset(dbt_nodes(manifest))
    except SettingsError as error:
        return DbtReports([], [str(error)])
    except MALFORMED:
        return DbtReports([], [f"{manifest_path} is not a manifest as dbt writes it. Run `dbt parse` again."])
    for path in dict.fromkeys(paths):
        try:
            results = read_artifact(path, "If dbt is not still writing it, run dbt again")
            reports += reports_of(results, manifest)
            notices += unknown_statuses(results, path)
        except SettingsError as error:
            problems.append(str(error))
        except MALFORMED:
            problems.append(f"{path} is not a {RUN_RESULTS} as dbt writes it. Run dbt again, or correct the path.")
    return DbtReports(reports, problems, nodes, tuple(notices))


def _files(path: Path) -> list[Path]:
    return sorted(path.rglob("*run_results*.json")) if path.is_dir() else [path]
