"""The labels of the metrics detector, and what it knows of a definition that has changed."""

from dataclasses import dataclass

from custodian_dagster.metrics import Comparison, Pattern
from custodian_dagster.model.labels import AMBER, GREEN, Owned, PropertyText, TagText

METRIC_CANONICAL = "urn:li:tag:custodian.metric_canonical"
METRIC_NONCONFORMING = "urn:li:tag:custodian.metric_nonconforming"
CANONICAL_SQL = "urn:li:structuredProperty:custodian.canonical_sql"
CUT_SHORT = "\n-- Cut short. The asset's own definition has the rest."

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


@dataclass(frozen=True)
class Redefinition:
    """A declared metric whose canonical SQL no longer means what was agreed, or may not."""

    identity: str
    """The same for as long as the new meaning is."""
    since: str
    was: str
    """The column that was canonical."""
    comparison: Comparison
    """`canonical` is the agreed version, and `candidate` today's."""
    followers: tuple[str, ...]
    """The other columns that gave the agreed number."""
