"""The configured dbt project: its models as assets, and a compiled manifest for the detectors.

No schedule builds the models, since Custodian never changes warehouse data. It only compiles them.
"""

import io
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import dagster as dg
from filelock import FileLock

from custodian_dagster.catalog.census import Progress
from custodian_dagster.dbt.artifacts import read_artifact
from custodian_dagster.dbt.outdated import is_outdated
from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.summaries import summary
from custodian_dagster.defs.team_assets import loaded_dbt_projects
from custodian_dagster.defs.wiring import DBT_MANIFEST, DBT_STEP, LAUNCHER_TAG, Wiring
from custodian_dagster.model.errors import CustodianError, SettingsError
from custodian_dagster.settings import Settings
from custodian_dagster.storage.files import write_file


def dbt_model_assets(wiring: Wiring) -> dg.AssetsDefinition:
    from dagster_dbt import DagsterDbtTranslator, dbt_assets

    settings = wiring.settings

    class Translator(DagsterDbtTranslator):
        def get_asset_key(self, dbt_resource_props: Any) -> dg.AssetKey:
            return super().get_asset_key(dbt_resource_props).with_prefix([*wiring.key_prefix, "dbt"])

        def get_group_name(self, dbt_resource_props: Any) -> str | None:
            return super().get_group_name(dbt_resource_props) or "dbt"

    @dbt_assets(manifest=_parsed_manifest(settings), name=DBT_STEP, dagster_dbt_translator=Translator())
    def models(context: dg.AssetExecutionContext) -> Iterator[Any]:
        invocation = _dbt(settings).cli(["build"], context=context, target_path=_work(settings) / "build")
        # dagster-dbt copies dbt's log to stdout, which the command line keeps for results.
        with redirect_stdout(io.StringIO()) if context.run.tags.get(LAUNCHER_TAG) else nullcontext():
            yield from invocation.stream()

    return models


def is_loaded_already(settings: Settings) -> bool:
    """Whether the code location that Custodian joins has the project's models as assets of its own."""
    if "dagster_dbt" not in sys.modules or not (loaded := loaded_dbt_projects(DBT_STEP)):
        return False
    return read_artifact(_parsed_manifest(settings))["metadata"]["project_name"] in loaded


def build_job(wiring: Wiring) -> dg.JobDefinition:
    """Builds the whole project. Only the demo runs it."""
    job = dg.define_asset_job(**wiring.job_arguments("custodian_demo_build"))
    return dg.Definitions(assets=[dbt_model_assets(wiring)], jobs=[job]).resolve_job_def(job.name)


def manifest_asset(wiring: Wiring, models: Sequence[dg.AssetKey]) -> dg.AssetsDefinition:
    @wiring.asset(
        DBT_MANIFEST,
        "census",
        io_manager_key=None,
        description="The dbt project's compiled SQL. It is compiled again only when a file of the project has changed.",
        kinds={"dbt"},
        deps=models,
    )
    def dbt_manifest(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        settings, path = wiring.settings, wiring.settings.dbt.manifest_path
        assert path is not None
        with clear_failures():
            outdated = compile_if_outdated(settings, wiring.progress)
        headline = "Compiled the project." if outdated else "The compiled manifest is up to date."
        return dg.MaterializeResult(metadata={**summary(headline), "manifest": dg.MetadataValue.path(path)})

    return dbt_manifest


def compile_if_outdated(settings: Settings, progress: Progress) -> bool:
    """Whether it had to compile this machine's copy of the project."""
    path = settings.dbt.manifest_path
    assert path is not None
    with FileLock(_work(settings) / "compile.lock"):
        if outdated := _is_outdated(settings, path) or not _is_compiled(path):
            progress("Compiling the dbt project", 0, None)
            # In the project's own folder, compiling would replace the results of the team's last run.
            run_dbt(settings, ["compile", "--no-populate-cache"], apart := _work(settings) / "compile")
            write_file(path, (apart / "manifest.json").read_bytes())
    return outdated


def run_dbt(settings: Settings, arguments: list[str], target_path: Path) -> None:
    invocation = _dbt(settings).cli(arguments, target_path=target_path, raise_on_error=False)
    # Read directly, since dagster-dbt would copy dbt's log to stdout, which is kept for results.
    output, _ = invocation.process.communicate()
    if invocation.process.returncode:
        raise CustodianError(
            f"`dbt {arguments[0]}` failed in {settings.dbt.project_dir}: {_errors(output)} "
            "Mend the project, or set `dbt.manifest` to one that is already compiled."
        )


def _errors(output: bytes) -> str:
    messages = []
    for line in output.decode(errors="replace").splitlines():
        try:
            info = json.loads(line)["info"]
            messages += [info["msg"]] if info["level"] == "error" else []
        except (ValueError, KeyError, TypeError):
            messages.append(line)
    return " ".join(" ".join(messages).split())[:1000]


def _dbt(settings: Settings) -> Any:
    from custodian_dagster.defs.dbt_cli import OfflineDbtCli

    project, executable = settings.dbt, Path(sys.executable).with_name("dbt")
    if project.project_dir is None or not (project.project_dir / "dbt_project.yml").is_file():
        raise SettingsError(f"dbt.project_dir: {project.project_dir} holds no dbt_project.yml. Correct the path.")
    if project.profiles_dir and not (project.profiles_dir / "profiles.yml").is_file():
        raise SettingsError(f"dbt.profiles_dir: {project.profiles_dir} holds no profiles.yml. Correct the path.")
    return OfflineDbtCli(
        project_dir=str(project.project_dir),
        profiles_dir=str(project.profiles_dir) if project.profiles_dir else None,
        target=project.target,
        dbt_executable=str(executable) if executable.exists() else "dbt",
    )


def _work(settings: Settings) -> Path:
    folder = settings.home / "dbt"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _parsed_manifest(settings: Settings) -> Path:
    """A manifest of the project as it is now. Parsing needs no database."""
    compiled, parsed = settings.dbt.manifest_path, _work(settings) / "parse" / "manifest.json"
    if compiled and not _is_outdated(settings, compiled):
        return compiled
    with FileLock(_work(settings) / "parse.lock"):
        if _is_outdated(settings, parsed):
            run_dbt(settings, ["parse"], parsed.parent)
    return parsed


def _is_outdated(settings: Settings, manifest: Path) -> bool:
    project = settings.dbt.project_dir
    return project is None or is_outdated(project, manifest, ignored=[settings.home])


def _is_compiled(manifest: Path) -> bool:
    """A manifest that `dbt parse` or a partial run left lacks the SQL of some models."""
    try:
        nodes = read_artifact(manifest)["nodes"].values()
        return all("compiled_code" in node for node in nodes if node["resource_type"] == "model")
    except (SettingsError, KeyError):
        return False
