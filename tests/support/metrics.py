"""Small projects for the tests of metric discovery, counterexamples and write-back."""

import json

from custodian_dagster.metrics.disputes import disputes
from custodian_dagster.metrics.engine import Model, Table
from custodian_dagster.metrics.reconcile import reconcile
from custodian_dagster.metrics.rows import MetricRow
from custodian_dagster.metrics.sources.assets import Asset, Source
from custodian_dagster.metrics.sources.library import Library
from tests.support.aspects import table

SHOP = {
    "orders": {
        "order_id": "INTEGER",
        "customer_id": "INTEGER",
        "status": "VARCHAR",
        "channel": "VARCHAR",
        "amount": "DECIMAL(12,2)",
        "tax": "DECIMAL(12,2)",
        "is_test": "BOOLEAN",
        "ordered_at": "TIMESTAMP",
    },
    "payments": {"payment_id": "INTEGER", "order_id": "INTEGER", "customer_id": "INTEGER", "paid": "DECIMAL(12,2)"},
    "customers": {"customer_id": "INTEGER", "region": "VARCHAR"},
    "invoices": {"invoice_id": "INTEGER", "amount": "DECIMAL(12,2)", "tax": "DECIMAL(12,2)"},
}
SHOP_KEYS = {
    "orders": ["order_id"],
    "payments": ["payment_id"],
    "customers": ["customer_id"],
    "invoices": ["invoice_id"],
}


def library_of(models, *, schema=SHOP, keys=SHOP_KEYS, dialect="postgres"):
    assets = tuple(Asset(Model(name, sql, dialect), name) for name, sql in models.items())
    tables = tuple(Table(name, columns=columns) for name, columns in schema.items())
    return Library(Source(assets, tables), keys)


def discovered_rows(*, schema=SHOP, keys=SHOP_KEYS, **models):
    return [
        MetricRow(
            *(metric.name, False, each.ref.model, each.ref.column, None, each.ref == metric.canonical),
            each.comparison.verdict,
            model=each.ref.model,
            differences=each.comparison.differences,
            weighed=each.weighed,
        )
        for metric in reconcile(library_of(models, schema=schema, keys=keys)).metrics
        for each in metric.members
    ]


def disputed(**models):
    return disputes(discovered_rows(**models))


def model_node(name, sql, **fields):
    return {
        "resource_type": "model",
        "name": name,
        "package_name": "shop",
        "database": "wh",
        "schema": "marts",
        "relation_name": f'"wh"."marts"."{name}"',
        "compiled_code": sql,
        "config": {"materialized": "table"},
    } | fields


def write_manifest(folder, models, *, nodes=None, **sections):
    """A manifest of the shop's tables and these models, each given as SQL or as a whole node."""
    manifest = {
        "metadata": {"adapter_type": "postgres"},
        "nodes": {
            f"model.shop.{name}": model_node(name, node) if isinstance(node, str) else node
            for name, node in models.items()
        }
        | (nodes or {}),
        "sources": {
            f"source.shop.raw.{name}": {
                "resource_type": "source",
                "name": name,
                "relation_name": f'"wh"."raw"."{name}"',
                "columns": {column: {"data_type": kind} for column, kind in columns.items()},
                "constraints": [{"type": "primary_key", "columns": SHOP_KEYS[name]}],
            }
            for name, columns in SHOP.items()
        },
    } | sections
    path = folder / "manifest.json"
    path.write_text(json.dumps(manifest))
    return path


def view(name, sql, *, compiled=None, language="SQL", **aspects):
    logic = {"viewLogic": sql, "viewLanguage": language, "materialized": False}
    return table(name, viewProperties=logic | ({"formattedViewLogic": compiled} if compiled else {}), **aspects)


def schema(columns, key=()):
    fields = [{"fieldPath": name, "nativeDataType": kind, "type": {"type": {}}} for name, kind in columns.items()]
    return {"fields": fields, "primaryKeys": list(key)}
