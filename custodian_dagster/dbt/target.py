"""A dbt `target` folder as DataHub would hold it, read by DataHub's own dbt source with no server."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from custodian_dagster.catalog.exports import LARGEST_FILE_BYTES, BrokenExport, changes_of, read_records
from custodian_dagster.catalog.mutations import Creation
from custodian_dagster.catalog.patching import apply_patch
from custodian_dagster.catalog.protocol import ABSENT, Json, Write
from custodian_dagster.catalog.registry import silence_client
from custodian_dagster.dbt.columns import catalogued, with_column_origins
from custodian_dagster.dbt.declarations import with_declarations
from custodian_dagster.dbt.freshness import with_freshness
from custodian_dagster.dbt.loaded_results import with_results
from custodian_dagster.dbt.needs import with_needs
from custodian_dagster.dbt.references import platform_of
from custodian_dagster.dbt.respelling import respelled
from custodian_dagster.dbt.run_results import MALFORMED, RUN_RESULTS, ran_anything, unknown_statuses
from custodian_dagster.model.text import counted, one_line, shorten
from custodian_dagster.model.urns import dataset_key

MANIFEST = "manifest.json"
_SCHEMA = b"schemas.getdbt.com/dbt/manifest/"
_REGENERATE = "Run `dbt docs generate`, then load the target folder again."
_REQUIRED_KEY = {"manifest": "nodes", "catalog": "nodes", "sources": "results", "run_results": "results"}
# The source only warns of these, but a lost node takes its edges with it and its parents would look unused.
_LOST_NODE = (
    "Failed to parse dbt node",
    "Failed to emit dbt-platform metadata",
    "Failed to emit target-platform metadata",
)


@dataclass(frozen=True, slots=True)
class DbtTarget:
    writes: list[Write]
    notes: tuple[str, ...]
    """What the artifacts could not tell, and how to get it."""


def dbt_writes(target: Path) -> list[Write]:
    """The aspects of a `target` folder or its manifest, in the order to load them."""
    return read_dbt_target(target).writes


def is_manifest(path: Path) -> bool:
    """By its content, since a manifest is often kept under another name."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(4096).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
            if not start.startswith(b"{") or b'"entityUrn"' in start or b'"proposedSnapshot"' in start:
                return False
            # With its keys sorted, a manifest names its schema only half way down.
            return path.name == MANIFEST or _SCHEMA in start + file.read(LARGEST_FILE_BYTES).replace(b"\0", b"")
    except OSError:
        return False


def read_dbt_target(target: Path) -> DbtTarget:
    manifest_path = target / MANIFEST if target.is_dir() else target
    if not manifest_path.is_file():
        raise BrokenExport(manifest_path, "there is no such file", _REGENERATE)
    artifacts = {"manifest": _artifact(manifest_path, "manifest")}
    for name in ("catalog", "sources", "run_results"):
        if (path := manifest_path.with_name(f"{name}.json")).is_file():
            artifacts[name] = _artifact(path, name)
    # DataHub's source would take a mere compile for a successful run of every model.
    if "run_results" in artifacts and not ran_anything(artifacts["run_results"]):
        del artifacts["run_results"]
    adapter = artifacts["manifest"]["metadata"].get("adapter_type")
    if not isinstance(adapter, str) or not adapter:
        raise BrokenExport(manifest_path, "it names no adapter, so its warehouse is unknown", _REGENERATE)
    try:
        for_source = respelled(artifacts)
    except MALFORMED as error:
        problem = f"it, or a file beside it, is not as dbt writes it ({error!r})"
        raise BrokenExport(manifest_path, problem, _REGENERATE) from None
    records, failures = _ingest(manifest_path, for_source, platform_of(adapter))
    writes = []
    for record in records:
        for change in changes_of(record, str(manifest_path)):
            if isinstance(change, Creation):
                writes.append(Write(change.write.urn, change.write.aspect, change.write.value, if_version=ABSENT))
            elif isinstance(change, Write):
                writes.append(change)
    writes = list(with_needs(with_freshness(writes, artifacts["manifest"]), artifacts["manifest"]))
    writes = list(with_column_origins(writes, artifacts["manifest"], artifacts.get("catalog", {})))
    if "run_results" in artifacts:
        try:
            failures += unknown_statuses(artifacts["run_results"], manifest_path.with_name(RUN_RESULTS))
            writes = list(with_results(writes, artifacts["run_results"], artifacts["manifest"]))
        except MALFORMED:
            path = manifest_path.with_name(RUN_RESULTS)
            raise BrokenExport(path, "it is not as dbt writes it", "Run dbt again, or remove the file.") from None
    try:
        writes = list(with_declarations(writes, artifacts["manifest"], artifacts.get("run_results", {})))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        failures.append(f"The tests and metrics in {manifest_path} could not be read ({error!r}). {_REGENERATE}")
    return DbtTarget([*writes, *_sibling_patches(writes)], (*_notes(manifest_path, artifacts), *failures))


def _artifact(path: Path, name: str) -> Json:
    document = next(read_records(path, fix=_REGENERATE), None)
    required = _REQUIRED_KEY[name]
    if not isinstance(document, dict) or not isinstance(document.get("metadata"), dict) or required not in document:
        raise BrokenExport(path, f'it is not dbt\'s {name}.json, which has "metadata" and "{required}"', _REGENERATE)
    return document


def _ingest(manifest_path: Path, artifacts: dict[str, Json], platform: str) -> tuple[list[Json], list[str]]:
    """The source's records, and its lesser failures."""
    # The source takes a path with brackets or stars for a pattern, so it is given copies.
    with tempfile.TemporaryDirectory() as folder, _quiet():
        silence_client()
        from datahub.ingestion.api.common import PipelineContext
        from datahub.ingestion.source.dbt.dbt_core import DBTCoreConfig, DBTCoreSource

        # Without identifiers, a source is named by its label in dbt and not by its table, and may merge with a model.
        config: Json = {"target_platform": platform, "write_semantics": "OVERRIDE", "use_identifiers": True}
        for name, document in artifacts.items():
            copy = Path(folder, f"{name}.json")
            copy.write_bytes(msgspec.json.encode(document))
            if name == "run_results":
                config["run_results_paths"] = [str(copy)]
            else:
                config[f"{name}_path"] = str(copy)
        try:
            # A whole pipeline would ask the internet for the client's latest version.
            source = DBTCoreSource(DBTCoreConfig.model_validate(config), PipelineContext(run_id="custodian-load"))
            records = [unit.metadata.to_obj() for unit in source.get_workunits()]
        except Exception as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else shorten(str(error), 300)
            raise BrokenExport(manifest_path, f"DataHub's dbt source cannot read it: {cause}", _REGENERATE) from None
    report = source.report
    failed = [entry for entry in report.warnings if (entry.title or "").startswith("Failed to")]
    for entry in (*report.failures, *(entry for entry in failed if entry.title in _LOST_NODE)):
        problem = f"DataHub's dbt source could not read all of it: {_described(entry)}"
        raise BrokenExport(manifest_path, problem, _REGENERATE)
    return records, [f"In {manifest_path}: {_described(entry)}." for entry in failed]


def _described(entry: Any) -> str:
    return shorten(one_line(f"{entry.title or entry.message} ({'; '.join(entry.context)})"), 400)


@contextmanager
def _quiet() -> Iterator[None]:
    """The source logs tracebacks for what its report also holds."""
    loggers = [logging.getLogger(name) for name in ("datahub", "sqlglot")]
    levels = [logger.level for logger in loggers]
    try:
        with warnings.catch_warnings(action="ignore"):
            for logger in loggers:
                logger.setLevel(logging.CRITICAL)
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _is_dbt(urn: str) -> bool:
    key = dataset_key(urn)
    return key is not None and key.platform == "dbt"


def _sibling_patches(writes: list[Write]) -> Iterator[Write]:
    """Pairs as the server's hook does: a source with the table it reads, a table with the node that builds it."""
    sources = {w.urn for w in writes if w.aspect == "subTypes" and "Source" in w.value.get("typeNames", ())}
    pairs = set()
    for write in writes:
        if write.aspect == "upstreamLineage" and (write.urn in sources or not _is_dbt(write.urn)):
            lineage = apply_patch(write.aspect, None, write.value) if write.patch else write.value
            twins = [edge["dataset"] for edge in lineage["upstreams"] if _is_dbt(edge["dataset"]) != _is_dbt(write.urn)]
            if len(twins) == 1:
                pairs |= {(write.urn, twins[0]), (twins[0], write.urn)}
    for urn, twin in sorted(pairs):
        step = twin.replace("~", "~0").replace("/", "~1")
        operations = [
            {"op": "add", "path": f"/siblings/{step}", "value": twin},
            {"op": "add", "path": "/primary", "value": _is_dbt(urn)},
        ]
        yield Write(urn, "siblings", operations, patch=True)


def _notes(manifest_path: Path, artifacts: dict[str, Json]) -> Iterator[str]:
    if "catalog" not in artifacts:
        yield f"There is no catalog.json beside {manifest_path}, so columns may be missing. {_REGENERATE}"
    models = [node for node in artifacts["manifest"]["nodes"].values() if node.get("resource_type") == "model"]
    stored = (node for node in models if (node.get("config") or {}).get("materialized") != "ephemeral")
    listed = catalogued(artifacts.get("catalog", {}))
    if "catalog" in artifacts and (unlisted := sum(node.get("unique_id") not in listed for node in stored)):
        lacking = counted(unlisted, "model")
        yield f"The catalog.json beside {manifest_path} lacks {lacking}, so columns may be missing. {_REGENERATE}"
    if uncompiled := sum(not (node.get("compiled_code") or node.get("compiled_sql")) for node in models):
        lacking = counted(uncompiled, "model")
        yield f"{manifest_path} has no compiled SQL, and so no column lineage, for {lacking}. {_REGENERATE}"
