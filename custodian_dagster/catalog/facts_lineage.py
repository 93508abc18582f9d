"""Every place where an aspect names something that its entity reads or feeds."""

from collections.abc import Mapping
from sys import intern
from typing import Any, NamedTuple

from custodian_dagster.catalog.protocol import Json
from custodian_dagster.model.entity import ColumnEdge, packed
from custodian_dagster.model.urns import decoded, simple_field_path, split_field_urn


class EdgeFields(NamedTuple):
    upstream: tuple[str, ...] = ()
    downstream: tuple[str, ...] = ()


# Patches fill the `*Edges` fields while many connectors still fill the plain lists, so both are read.
EDGE_FIELDS = {
    "upstreamLineage": EdgeFields(("upstreams",)),
    "dataJobInputOutput": EdgeFields(
        ("inputDatasets", "inputDatasetEdges", "inputDatajobs", "inputDatajobEdges", "inputDatasetFields"),
        ("outputDatasets", "outputDatasetEdges", "outputDatasetFields"),
    ),
    "chartInfo": EdgeFields(("inputs", "inputEdges")),
    "dashboardInfo": EdgeFields(("charts", "chartEdges", "datasets", "datasetEdges", "dashboards")),
    "inputFields": EdgeFields(("fields",)),
    "mlFeatureProperties": EdgeFields(("sources",)),
    "mlPrimaryKeyProperties": EdgeFields(("sources",)),
    "mlModelProperties": EdgeFields(("mlFeatures", "trainingJobs"), ("groups", "downstreamJobs")),
    "mlModelGroupProperties": EdgeFields(("trainingJobs",), ("downstreamJobs",)),
    "mlModelTrainingData": EdgeFields(("trainingData",)),
    "mlModelEvaluationData": EdgeFields(("evaluationData",)),
    "dataProcessInstanceInput": EdgeFields(("inputs", "inputEdges")),
    "dataProcessInstanceOutput": EdgeFields((), ("outputs", "outputEdges")),
    "dataProcessInfo": EdgeFields(("inputs", "outputs")),
    "applicationLineage": EdgeFields(("inputEdges",), ("outputEdges",)),
    "apiSignature": EdgeFields(("inputDatasetEdges",), ("outputDatasetEdges",)),
    "repositoryLineage": EdgeFields(("inputEdges",), ("outputEdges",)),
    "metricUpstreams": EdgeFields(("datasetUpstreams", "fieldUpstreams")),
    "metricRelationships": EdgeFields(("derivedFrom",)),
    "metricInfo": EdgeFields(("semanticModel",)),
    "upstreamMetrics": EdgeFields(("metrics",)),
}


def lineage_facts(urn: str, aspects: Mapping[str, Json]) -> dict[str, Any]:
    facts: dict[str, Any] = {"upstreams": (), "downstreams": (), "column_edges_json": None}
    add_lineage(facts, urn, aspects)
    return facts


def add_lineage(facts: dict[str, Any], urn: str, aspects: Mapping[str, Json]) -> None:
    upstreams: set[str] = set()
    downstreams: set[str] = set()
    column_edges: list[ColumnEdge] = []
    for name in sorted(filter(EDGE_FIELDS.__contains__, aspects)):
        aspect, fields = aspects[name], EDGE_FIELDS[name]
        for other, column in _targets(aspect, fields.upstream):
            upstreams.add(other)
            if column:
                column_edges.append(ColumnEdge(other, column, urn, None))
        if fields.downstream:
            downstreams.update(other for other, _ in _targets(aspect, fields.downstream))
        for edge in aspect.get("fineGrainedLineages", ()):
            sources, targets = _targets(edge, ("upstreams",)), _targets(edge, ("downstreams",))
            upstreams.update(other for other, _ in sources)
            if name != "upstreamLineage":
                downstreams.update(other for other, _ in targets)
            column_edges += [ColumnEdge(*source, *target) for source in sources for target in targets or [(urn, None)]]
    if upstreams:
        facts["upstreams"] = tuple(sorted(upstreams))
    if downstreams:
        facts["downstreams"] = tuple(sorted(downstreams))
    if column_edges:
        facts["column_edges_json"] = packed(column_edges)


def _targets(record: Json, fields: tuple[str, ...]) -> list[tuple[str, str | None]]:
    """The entity behind each item, and the column if the item names one."""
    found: list[tuple[str, str | None]] = []
    for field in fields:
        items = record.get(field, ())
        for item in (items,) if isinstance(items, str) else items:
            if isinstance(item, str):
                urn = item
            else:
                urn = item.get("dataset") or item.get("destinationUrn") or item.get("string")
                urn = urn or item.get("schemaFieldUrn") or ""
            if urn.startswith("urn:li:schemaField:"):
                parent, path = split_field_urn(urn)
                found.append((intern(parent), path and simple_field_path(decoded(path))))
            elif urn:
                found.append((intern(urn), None))
    return found
