"""Short ways to describe an estate as the aspects that connectors write."""

from datetime import UTC, datetime, timedelta

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.model.times import to_millis
from custodian_dagster.model.urns import dataset_urn

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
MIDNIGHT = NOW.replace(hour=0)
PERSON = "urn:li:corpuser:steward"
STAMP = {"time": 1, "actor": PERSON}


def urn(name, platform="postgres", env="PROD"):
    return name if name.startswith("urn:") else dataset_urn(platform, name, env)


def ago(days, now=NOW):
    return to_millis(now - timedelta(days=days))


def table(name, *, reads=(), owner=None, description=None, created=None, modified=None, custom=None, **aspects):
    """`created` and `modified` are days before NOW. Any other keyword is an aspect."""
    properties = {"customProperties": custom or {}, **({"description": description} if description else {})}
    for field, days in (("created", created), ("lastModified", modified)):
        if days is not None:
            properties[field] = {"time": ago(days)}
    if reads:
        upstreams = [{"dataset": urn(other), "type": "TRANSFORMED", "auditStamp": STAMP} for other in reads]
        aspects["upstreamLineage"] = {"upstreams": upstreams}
    if owner:
        aspects["ownership"] = {"owners": [{"owner": f"urn:li:corpGroup:{owner}", "type": "TECHNICAL_OWNER"}]}
    return [Write(urn(name), aspect, value) for aspect, value in {"datasetProperties": properties, **aspects}.items()]


def dashboard(name, *tables):
    stamps = {"created": STAMP, "lastModified": STAMP}
    info = {"title": name, "description": "", "datasets": [urn(each) for each in tables], "lastModified": stamps}
    return [Write(f"urn:li:dashboard:(looker,{name})", "dashboardInfo", info)]


def tags(*names):
    return {"tags": [{"tag": f"urn:li:tag:{name}"} for name in names]}


def removed(entity, state=True):
    return [Write(urn(entity), "status", {"removed": state})]


def usage(name, days, queries=0, *, midnight=MIDNIGHT, **fields):
    """A daily row for each of these days before `midnight`."""
    row = {"eventGranularity": {"unit": "DAY", "multiple": 1}, "totalSqlQueries": queries, **fields}
    return [Write(urn(name), "datasetUsageStatistics", {"timestampMillis": ago(day, midnight), **row}) for day in days]


def operation(name, days, kind="INSERT", reported=None):
    row = {"timestampMillis": ago(days if reported is None else reported), "lastUpdatedTimestamp": ago(days)}
    return [Write(urn(name), "operation", {**row, "operationType": kind})]


def used_pair():
    """Two tables in use, which show that the platform has lineage."""
    return [*table("shop.source"), *table("shop.mart", reads=["shop.source"]), *dashboard("sales", "shop.mart")]


def job(entity, *outputs):
    info = {"name": entity.rpartition(",")[2][:-1], "type": {"string": "COMMAND"}, "customProperties": {}}
    edges = {"inputDatasets": [], "outputDatasets": [urn(each) for each in outputs]}
    return [Write(entity, "dataJobInfo", info), Write(entity, "dataJobInputOutput", edges)]


def run_of(parent, days, result, **properties):
    run = f"urn:li:dataProcessInstance:{len(parent)}-{days}"
    event = {
        "timestampMillis": ago(days),
        "status": "COMPLETE",
        "result": {"type": result, "nativeResultType": "airflow"},
    }
    about = {"name": "run", "created": STAMP, "customProperties": {}, **properties}
    return [
        Write(run, "dataProcessInstanceProperties", about),
        Write(run, "dataProcessInstanceRelationships", {"parentTemplate": parent, "upstreamInstances": []}),
        Write(run, "dataProcessInstanceRunEvent", event),
    ]
