"""A manifest that is older than its project."""

import json
import os

import pytest

from custodian_dagster.dbt.outdated import is_outdated, outdated_notice


@pytest.fixture
def project(tmp_path):
    files = ["dbt_project.yml", "models/a.sql", "models/old/b.sql", "seeds/c.csv", "target/manifest.json"]
    for path in (tmp_path / "shop" / name for name in files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("")
    nodes = {name: {"package_name": "shop", "original_file_path": name} for name in files[1:4]}
    nodes["theirs"] = {"package_name": "a_package", "original_file_path": "models/theirs.sql"}
    path.write_text(json.dumps({"metadata": {"project_name": "shop"}, "nodes": nodes}))
    (tmp_path / "draft.sql").write_text("")
    for each in tmp_path.rglob("*"):
        os.utime(each, (1000, 2000 if each == path else 1000))
    return tmp_path / "shop"


CHANGES = {
    "deleted": (lambda project: (project / "models/old/b.sql").unlink(), True),
    "renamed": (lambda project: (project / "seeds/c.csv").rename(project / "seeds/d.csv"), True),
    "moved-in": (lambda project: (project.parent / "draft.sql").rename(project / "models/new.sql"), True),
    "edited": (lambda project: (project / "models/a.sql").write_text("select 2"), True),
    "a-database-beside-it": (lambda project: (project / "shop.duckdb").write_text(""), False),
}


@pytest.mark.parametrize(("change", "expected"), CHANGES.values(), ids=CHANGES)
def test_a_change_to_the_project_outdates_the_manifest(project, change, expected):
    manifest = project / "target/manifest.json"
    assert not is_outdated(project, manifest)
    change(project)
    assert is_outdated(project, manifest) is expected


def test_a_manifest_that_is_read_as_it_is_gets_a_notice(site, project):
    site.configure(dbt={"manifest": "shop/target"})
    assert outdated_notice(site.settings) is None
    (project / "models/a.sql").unlink()
    assert "no longer has models/a.sql" in outdated_notice(site.settings)
