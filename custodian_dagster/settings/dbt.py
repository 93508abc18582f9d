"""Where the dbt project, or its compiled manifest, is."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from custodian_dagster.model.settings_base import FilePath, SettingsGroup


class DbtSettings(SettingsGroup):
    manifest: FilePath | None = None
    """A compiled `manifest.json`, or the folder that holds it. A `catalog.json` beside it is used too."""
    project_dir: FilePath | None = None
    """The folder of `dbt_project.yml`, in place of `manifest`. The project is then loaded as Dagster assets."""
    profiles_dir: FilePath | None = None
    """The folder of `profiles.yml`, if dbt would not find it."""
    target: str | None = None
    """The profile's target, if not its default."""
    target_path: FilePath | None = None
    """Where dbt writes what it compiles. By default, `target` in the project."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.manifest and self.project_dir:
            raise ValueError("give either 'manifest' or 'project_dir', not both")
        stray = [name for name in ("profiles_dir", "target", "target_path") if getattr(self, name) is not None]
        if stray and not self.project_dir:
            raise ValueError(f"{stray[0]!r} applies to a project. Give 'project_dir' too, or remove it")
        return self

    @property
    def manifest_path(self) -> Path | None:
        """None when no project is configured."""
        if self.manifest:
            return self.manifest / "manifest.json" if self.manifest.is_dir() else self.manifest
        if self.project_dir:
            return (self.target_path or self.project_dir / "target") / "manifest.json"
        return None
