"""The labels of the metrics detector, on entities and in its findings."""

from custodian_dagster.metrics import Pattern
from custodian_dagster.model.labels import AMBER, GREEN, Owned, PropertyText, TagText

METRIC_CANONICAL = "urn:li:tag:custodian.metric_canonical"
METRIC_NONCONFORMING = "urn:li:tag:custodian.metric_nonconforming"
CANONICAL_SQL = "urn:li:structuredProperty:custodian.canonical_sql"

OWNS = Owned(
    {
        METRIC_CANONICAL: TagText(GREEN, "It holds the agreed definition of a metric."),
        METRIC_NONCONFORMING: TagText(AMBER, "It computes a metric differently from the agreed definition."),
    },
    {
        CANONICAL_SQL: PropertyText(
            "Canonical SQL", "string", "The agreed SQL of a metric.", ("dataset", "glossaryTerm", "chart")
        )
    },
    terms=True,
)

PATTERN_LABELS = {pattern: pattern.replace("_", " ").capitalize() for pattern in Pattern}
