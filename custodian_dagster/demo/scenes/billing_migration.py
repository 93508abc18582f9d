"""A dashboard went flat. The reason is in an engineer's note two hops up, behind harmless descriptions."""

from collections.abc import Iterator
from datetime import timedelta

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.demo.stage import Stage
from custodian_dagster.model.times import day

BROKEN, SYMPTOM = "fct_subscriptions", "Subscription growth has been flat for days: new invoices are missing"
_NOTE = (
    "Migration note, {day}: billing moved to the v2 API. The extractor still reads the v1 endpoint, "
    "so no new invoices have arrived since the cutover."
)
_TABLES = {
    "raw_invoices": ("data-platform", "Invoices as the billing system issued them.", ()),
    "raw_failed_charges": ("data-platform", "One row for each failed card charge, with the gateway's error code.", ()),
    "raw_plan_migrations": (
        "data-platform",
        "Customers who migrated between plans.\nThe loader broke in 2023; it was fixed and backfilled the same week.",
        (),
    ),
    "fct_subscriptions": (
        "finance",
        "One row for each subscription and month, with lapsed and failed renewals. No known issues.",
        ("raw_invoices", "raw_failed_charges", "raw_plan_migrations"),
    ),
    "mart_renewals_due": (
        "operations",
        "Subscriptions that are due to renew in the next 30 days.",
        ("fct_subscriptions",),
    ),
}


def catalog(stage: Stage) -> Iterator[Write]:
    for name, (team, description, parents) in _TABLES.items():
        urn = stage.table(name, "postgres", "billing")
        if name == "raw_invoices":
            description += "\n" + _NOTE.format(day=day(stage.now - timedelta(days=4)))
        yield Write(urn, "datasetProperties", {"name": name, "description": description, "customProperties": {}})
        yield stage.owned_by(urn, team)
        upstreams = [
            {
                "dataset": stage.table(parent, "postgres", "billing"),
                "type": "TRANSFORMED",
                "auditStamp": stage.stamp(200),
            }
            for parent in parents
        ]
        if upstreams:
            yield Write(urn, "upstreamLineage", {"upstreams": upstreams})
    subscriptions, renewals = (
        stage.table(name, "postgres", "billing") for name in ("fct_subscriptions", "mart_renewals_due")
    )
    yield from stage.dashboard("subscription_growth", "Subscription growth", [subscriptions], "analytics")
    yield from stage.dashboard("renewals_desk", "Renewals desk", [renewals], "operations")
