"""Setting the demo's folder up from the dbt project and the scenes."""

import shutil
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import duckdb
import yaml

from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.dbt.target import dbt_writes
from custodian_dagster.demo.stage import Stage
from custodian_dagster.model.errors import Refused
from custodian_dagster.plugins import modules_of
from custodian_dagster.settings import Settings
from custodian_dagster.shipped import shipped_file
from custodian_dagster.storage.files import write_file

_HEADER = "# Written by `custodian demo`, which replaces this whole folder each time it runs.\n"


def prepare(stage: Stage, days: int) -> None:
    """A new folder with the settings, a copy of the dbt project, and the scenes' raw tables."""
    if stage.folder.exists() and any(stage.folder.iterdir()):
        if not (stage.settings_file.is_file() and stage.settings_file.read_bytes().startswith(_HEADER.encode())):
            raise Refused(f"{stage.folder} holds files that the demo did not write. Move them, or set CUSTODIAN_HOME.")
        shutil.rmtree(stage.folder)
    settings: dict[str, Any] = {
        "ignore_environment": True,
        "home": ".",
        "write": True,
        "history_start": (stage.now - timedelta(days=days)).date(),
        "dbt": {"project_dir": "dbt_project", "profiles_dir": "dbt_project"},
        "warehouses": [{"platform": "duckdb", "url": "duckdb:///dbt_project/shop.duckdb"}],
    }
    for part in _from_scenes("settings", stage):
        for key, value in part.items():
            if key in settings:
                value = settings[key] + value if isinstance(value, list) else settings[key] | value
            settings[key] = value
    write_file(stage.settings_file, (_HEADER + yaml.safe_dump(settings, sort_keys=False)).encode())
    # Only contents are copied: an installed package may be read-only, and dbt writes into its project.
    for source in _project_files():
        write_file(stage.project / source.relative_to(shipped_file("dbt_project")), source.read_bytes())
    with duckdb.connect(stage.warehouse) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        list(_from_scenes("warehouse", stage, connection))


def _project_files() -> Iterator[Path]:
    project = shipped_file("dbt_project")
    yield from (project / name for name in ("dbt_project.yml", "profiles.yml"))
    yield from (path for folder in ("models", "seeds") for path in (project / folder).rglob("*") if path.is_file())


def load_catalog(stage: Stage, settings: Settings) -> None:
    """What DataHub's dbt source makes of the built project, then what dbt cannot know."""
    with EmbeddedCatalog(settings.embedded_path) as catalog:
        catalog.load(dbt_writes(stage.project / "target"))
        for writes in _from_scenes("catalog", stage):
            catalog.load(writes)


def begin_day(stage: Stage, settings: Settings, days_ago: int) -> None:
    with EmbeddedCatalog(settings.embedded_path) as catalog:
        for writes in _from_scenes("on_day", stage, days_ago):
            catalog.load(writes)


def _from_scenes(hook: str, *arguments: object) -> Iterator[Any]:
    scenes = modules_of("custodian_dagster.demo.scenes")
    return (getattr(scene, hook)(*arguments) for scene in scenes if hasattr(scene, hook))
