"""What freshness writes on entities."""

from custodian_dagster.model.labels import AMBER, GREY, RED, Owned, PropertyText, TagText

STALE = "urn:li:tag:custodian.stale"
STALE_UPSTREAM = "urn:li:tag:custodian.stale_upstream"
UNMEASURED = "urn:li:tag:custodian.unmeasured"
FRESHNESS_EVIDENCE = "urn:li:structuredProperty:custodian.freshness_evidence"

OWNS = Owned(
    {
        STALE: TagText(RED, "Its data is older than was promised."),
        STALE_UPSTREAM: TagText(AMBER, "Its data is older than was promised, because a table upstream is stale."),
        UNMEASURED: TagText(GREY, "It has a freshness promise that could not be checked."),
    },
    {FRESHNESS_EVIDENCE: PropertyText("Freshness evidence", "string", "The promise beside the measurement.")},
    assertions=True,
    traces={
        STALE: (FRESHNESS_EVIDENCE, "STALE(?!.*Echo of: )"),
        STALE_UPSTREAM: (FRESHNESS_EVIDENCE, "STALE.*Echo of: "),
        UNMEASURED: (FRESHNESS_EVIDENCE, "UNMEASURED|UNCOVERED"),
    },
)
