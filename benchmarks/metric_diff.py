"""`custodian diff` with one edited model, against a whole audit of the same project.

Both read the manifests from disk and search for counterexamples as the default settings ask. The edit adds a filter
to a staging model, 22 models above the marts.
"""

import json
import re
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.metric_project import COLUMNS, DIALECT, build
from benchmarks.table import Figure, render
from custodian_dagster.catalog.opening import open_catalog
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.metrics.audit import Audit
from custodian_dagster.diff.comparison import diff_projects
from custodian_dagster.metrics.engine import Model
from custodian_dagster.settings import Settings
from custodian_dagster.storage.state import StateStore

MODELS = 2_700


def _source_of_rows(models: list[Model]) -> str:
    """The staging model whose rows the first mart adds up. An edit to any other would only reach lookups."""
    first_parent = {model.name: re.findall(r"from (\w+)", model.sql or "")[0] for model in models}
    name = next(name for name in first_parent if name.startswith("mart"))
    while first_parent[name] in first_parent:
        name = first_parent[name]
    return name


def _write(folder: Path, edit: str) -> Path:
    models, tables = build(MODELS, seed=0)
    edited = _source_of_rows(models)
    nodes = {
        f"model.bench.{model.name}": {
            "resource_type": "model",
            "name": model.name,
            "relation_name": model.name,
            "compiled_code": f"{model.sql}{edit if model.name == edited else ''}",
            "constraints": [{"type": "primary_key", "columns": key} for key in model.keys],
        }
        for model in models
    }
    columns = {name: {"data_type": kind} for name, kind in COLUMNS.items()}
    sources = {
        f"source.bench.raw.{each.name}": {
            "resource_type": "source",
            "name": each.name,
            "relation_name": each.name,
            "columns": columns,
        }
        for each in tables
    }
    folder.mkdir()
    manifest = {"metadata": {"adapter_type": DIALECT}, "nodes": nodes, "sources": sources}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def figures() -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder, now = Path(name), datetime.now(UTC)
        base, head = _write(folder / "base", ""), _write(folder / "head", " where channel <> 'internal'")
        settings = Settings.model_validate({"home": folder, "dbt": {"manifest": head / "manifest.json"}})
        started = time.process_time()
        found = diff_projects(base, head, settings)
        ours = time.process_time() - started
        with closing(open_catalog(settings)) as catalog:
            run = Run(settings, catalog, StateStore(settings.storage_url), now, now)
            Audit(run.census(may_be_empty=True), run).result()
        audit = time.process_time() - started - ours
    changed = sum(row.change == "changed" for row in found.metrics)
    return [
        Figure(
            f"`diff`, one edited model among {MODELS:,}, {changed} of {len(found.metrics)} touched metrics changed",
            f"{ours:.1f} CPU s",
            f"a whole audit, {audit:.1f} CPU s",
            f"{ours / audit:.2f} times",
            "at most 0.2 times",
            ours <= audit / 5,
        )
    ]


if __name__ == "__main__":
    print(render(figures()))
