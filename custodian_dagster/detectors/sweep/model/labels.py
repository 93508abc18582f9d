"""What the sweep writes on entities."""

from custodian_dagster.model.labels import AMBER, GREEN, KEEP_TAG, Owned, PropertyText, TagText

DEPRECATION_CANDIDATE = "urn:li:tag:custodian.deprecation_candidate"
DEADNESS_SCORE = "urn:li:structuredProperty:custodian.deadness_score"
REASON = "urn:li:structuredProperty:custodian.reason"

OWNS = Owned(
    {
        DEPRECATION_CANDIDATE: TagText(
            AMBER, "Looks unused, and waits for a person to approve or reject its retirement."
        )
    },
    {
        DEADNESS_SCORE: PropertyText(
            "Deadness score", "number", "From 0 to 1: how much suggests that nobody needs it."
        ),
        REASON: PropertyText("Why it looks unused", "string", "The evidence for proposing its retirement."),
    },
    summaries=("sweep",),
    offered={KEEP_TAG: TagText(GREEN, "Add this to a table, and Custodian will never propose to retire it.")},
    witnesses={DEPRECATION_CANDIDATE: DEADNESS_SCORE},
)
