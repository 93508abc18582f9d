"""Whether a manifest is older than its dbt project."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import msgspec

from custodian_dagster.model.text import some_of
from custodian_dagster.settings import Settings

_SOURCE_SUFFIXES = {".sql", ".yml", ".yaml", ".csv", ".py", ".md"}
_NOT_SOURCES = {"target", "logs", "node_modules"}


class _Node(msgspec.Struct):
    package_name: str = ""
    original_file_path: str = ""


class _Metadata(msgspec.Struct):
    project_name: str | None = None


class _Manifest(msgspec.Struct):
    metadata: _Metadata
    nodes: dict[str, _Node] = {}
    sources: dict[str, _Node] = {}
    macros: dict[str, _Node] = {}
    exposures: dict[str, _Node] = {}
    metrics: dict[str, _Node] = {}
    semantic_models: dict[str, _Node] = {}


def is_outdated(project: Path, manifest: Path, ignored: Collection[Path] = ()) -> bool:
    """Whether a file of the project was changed, added, moved or deleted since the manifest was written."""
    if not manifest.is_file():
        return True
    written = manifest.stat().st_mtime
    folders = [project]
    for folder in folders:
        for path in folder.iterdir() if folder.is_dir() else ():
            if path.name.startswith(".") or path.name in _NOT_SOURCES or path in (manifest.parent, *ignored):
                continue
            if path.is_dir() and not path.is_symlink():
                folders.append(path)
            elif path.suffix in _SOURCE_SUFFIXES and path.exists():
                # A file that is moved in keeps its time, and only its folder shows it.
                holders = [folder] if path.suffix == ".sql" and folder != project else []
                if any(each.stat().st_mtime > written for each in (path, *holders)):
                    return True
    return bool(lost_files(project, manifest))


def outdated_notice(settings: Settings) -> str | None:
    """For a manifest that is read as it is. Only lost files count, since a checkout gives every file a new time."""
    if (manifest := settings.dbt.manifest_path) is None or not manifest.is_file():
        return None
    project = settings.dbt.project_dir or manifest.parent.parent
    if not (project / "dbt_project.yml").is_file() or not (lost := lost_files(project, manifest)):
        return None
    return (
        f"{manifest} is older than its project, which no longer has {some_of(lost, 3)}. "
        "Run `dbt compile`: until then, what they defined is still judged."
    )


def lost_files(project: Path, manifest: Path) -> list[str]:
    return [name for name in _own_files(manifest, manifest.stat().st_mtime_ns) if not (project / name).exists()]


@lru_cache(maxsize=4)
def _own_files(manifest: Path, written_ns: int) -> list[str]:
    """Those of the project itself, not of its packages. Whoever reads the manifest whole says if it is broken."""
    try:
        read = msgspec.json.decode(manifest.read_bytes(), type=_Manifest)
    except (OSError, msgspec.DecodeError):
        return []
    parts = (read.nodes, read.sources, read.macros, read.exposures, read.metrics, read.semantic_models)
    own = (node for part in parts for node in part.values() if node.package_name == read.metadata.project_name)
    return sorted({node.original_file_path.replace("\\", "/") for node in own})
