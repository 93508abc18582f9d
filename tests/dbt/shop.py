"""A small project, built once by the real dbt."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from custodian_dagster.model.urns import dataset_urn

PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop}",
    "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}",
    "models/paid.sql": "{{ config(materialized='ephemeral') }} select * from {{ source('raw', 'orders') }} where paid",
    "models/orders.sql": "select id as order_id, cents / 100 as amount from {{ ref('paid') }}",
    "models/revenue.sql": "{{ config(materialized='table') }} select sum(amount) as revenue from {{ ref('orders') }}",
    "models/schema.yml": """
sources: [{name: raw, schema: main, tables: [{name: orders, identifier: raw_orders}]}]
models:
  - {name: orders, description: Bestellungen in Größe 注文, columns: [{name: order_id, data_tests: [unique]}]}
exposures: [{name: board, type: dashboard, owner: {name: finance}, depends_on: ["ref('revenue')"]}]
""",
}


def node(name):
    return dataset_urn("dbt", f"shop.main.{name}")


def table(name):
    return dataset_urn("duckdb", f"shop.main.{name}")


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    project = tmp_path_factory.mktemp("shop")
    (project / "models").mkdir()
    for name, text in PROJECT.items():
        (project / name).write_text(text, encoding="utf-8")
    with duckdb.connect(project / "shop.duckdb") as warehouse:
        warehouse.execute("create table raw_orders as select 1 as id, 250 as cents, true as paid")
    script = """
import shutil
from dbt.cli.main import dbtRunner
assert dbtRunner().invoke(["build"]).success
shutil.copy("target/run_results.json", "built.json")
assert dbtRunner().invoke(["docs", "generate"]).success
shutil.move("built.json", "target/run_results.json")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return project


@pytest.fixture
def target(built, tmp_path):
    return Path(shutil.copytree(built / "target", tmp_path / "target [prod]"))


def edit(target, change, name="manifest"):
    content = json.loads((target / f"{name}.json").read_bytes())
    change(content)
    (target / f"{name}.json").write_text(json.dumps(content))
