"""Filling the embedded catalogue from files, and writing it back out."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.exports import BrokenExport, changes_of, read_records
from custodian_dagster.catalog.mutations import Change, Creation, Deferred, Deletion
from custodian_dagster.catalog.protocol import Json, WriteRefused
from custodian_dagster.catalog.registry import lookalike_aspect
from custodian_dagster.dbt.fuller import keeping_the_fuller
from custodian_dagster.dbt.target import MANIFEST, is_manifest, read_dbt_target
from custodian_dagster.model.urns import entity_type

_EXPORT_SUFFIXES = (".json", ".jsonl", ".ndjson")


@dataclass(frozen=True, slots=True)
class LoadSummary:
    files: tuple[Path, ...]
    records: int
    aspects: int
    """Aspects, patches and timeseries rows read, whether or not they changed anything."""
    entities: Mapping[str, int]
    """Distinct entities that the files describe, by type, soft-deleted ones included."""
    notes: tuple[str, ...] = ()
    """What the user should know about what was loaded."""


def load_paths(
    catalog: EmbeddedCatalog, paths: Iterable[Path | str], *, on_file: Callable[[Path], None] | None = None
) -> LoadSummary:
    """Loads export files, folders of them, datapacks and dbt `target` folders in order: all of them, or nothing."""
    files = [file for path in paths for file in _files_of(Path(path))]
    reader = _Reader(on_file)
    try:
        catalog.load(reader.changes(files))
    except WriteRefused as error:
        raise BrokenExport(reader.position, str(error)) from None
    for name in sorted(reader.aspect_names):
        if meant := lookalike_aspect(name):
            reader.notes.append(
                f"The aspect {name!r} is unknown, so it is stored and not used. Did you mean {meant!r}?"
            )
    entities = Counter(map(entity_type, reader.urns))
    return LoadSummary(tuple(files), reader.records, reader.aspects, dict(entities.most_common()), tuple(reader.notes))


def export_proposals(catalog: EmbeddedCatalog) -> Iterator[Json]:
    """The whole catalogue as proposals, which `load_paths` and DataHub's `file` source both read."""
    for write in catalog.dump():
        yield {
            "entityType": entity_type(write.urn),
            "entityUrn": write.urn,
            "changeType": "UPSERT",
            "aspectName": write.aspect,
            "aspect": {"json": write.value},
        }


class _Reader:
    """Streams the changes of many files, and knows where it is when the catalogue refuses one."""

    def __init__(self, on_file: Callable[[Path], None] | None) -> None:
        self._on_file = on_file
        self.position = ""
        self.records = 0
        self.aspects = 0
        self.urns: set[str] = set()
        self.aspect_names: set[str] = set()
        self.notes: list[str] = []

    def changes(self, files: list[Path]) -> Iterator[Change | Deferred]:
        for file in files:
            if self._on_file:
                self._on_file(file)
            self.position = str(file)
            if is_manifest(file):
                yield self._project(file)
            else:
                yield from self._export(file)

    def _project(self, manifest: Path) -> Deferred:
        target = read_dbt_target(manifest)
        self.notes += target.notes
        self.records += len(target.writes)
        for write in target.writes:
            self._count(write)
        return Deferred(partial(keeping_the_fuller, target.writes))

    def _export(self, file: Path) -> Iterator[Change]:
        number = 0
        for number, record in enumerate(read_records(file), 1):
            self.position = f"{file}, record {number:,}"
            self.records += 1
            for change in changes_of(record, self.position):
                self._count(change)
                yield change
        if not number:
            self.notes.append(f"{file} holds no records.")

    def _count(self, change: Change) -> None:
        if not isinstance(change, Deletion):
            self.aspects += 1
            write = change.write if isinstance(change, Creation) else change
            self.urns.add(write.urn)
            self.aspect_names.add(write.aspect)
        elif change.aspect is None:
            self.urns.discard(change.urn)


def _files_of(path: Path) -> list[Path]:
    if not path.exists():
        raise BrokenExport(path, "there is no such file or folder", "Check the path.")
    if not path.is_dir():
        return _datapack_files(path) if path.name == "index.json" else [path]
    if is_manifest(path / MANIFEST):
        return [path / MANIFEST]
    if (path / "dbt_project.yml").is_file():
        if not (path / "target" / MANIFEST).is_file():
            fix = "Run `dbt docs generate` in it, or give the folder that holds its manifest.json."
            raise BrokenExport(path, "this dbt project has no target/manifest.json", fix)
        return [path / "target" / MANIFEST]
    if (path / "index.json").is_file() and (files := _datapack_files(path / "index.json")) != [path / "index.json"]:
        return files
    try:
        files = sorted(
            file for file in path.iterdir() if file.suffix.lower() in _EXPORT_SUFFIXES and not file.name.startswith(".")
        )
    except OSError as error:
        raise BrokenExport(path, error.strerror or str(error), "Check the folder's permissions.") from None
    if not files:
        fix = "Give an export file, a folder of them, a datapack folder or a dbt target folder."
        raise BrokenExport(path, "the folder holds no .json or .jsonl file", fix)
    return files


def _datapack_files(index: Path) -> list[Path]:
    """The files that a datapack's index names, in order. An export that happens to have that name stands for itself."""
    document = next(read_records(index), None)
    if not isinstance(document, dict) or "files" not in document:
        return [index]
    fix = 'List each file as {"path": "name.json"}, within the folder of the index.'
    if not isinstance(document["files"], list) or not document["files"]:
        raise BrokenExport(index, '"files" should list the files of the datapack', fix)
    files = []
    for number, entry in enumerate(document["files"], 1):
        name = entry.get("path") if isinstance(entry, dict) else entry
        if not isinstance(name, str) or not name or "\0" in name:
            raise BrokenExport(index, f"entry {number} has no path", fix)
        if Path(name).is_absolute() or ".." in Path(name).parts or "://" in name:
            raise BrokenExport(index, f"entry {number}, {name!r}, is outside the datapack's folder", fix)
        if not (index.parent / name).is_file():
            raise BrokenExport(index, f"it names {name!r}, which is missing", "Copy the whole datapack folder.")
        files.append(index.parent / name)
    return files
