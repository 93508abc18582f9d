"""The names of what Custodian writes into DataHub, and which detector looks after each."""

from enum import StrEnum
from typing import NamedTuple

from custodian_dagster.model.urns import digest

ACTOR = "urn:li:corpuser:custodian"
SOURCE = "urn:li:dataPlatform:custodian"
"""The attribution on our entries in shared lists, which is how we remove ours alone."""


KEEP_TAG = "urn:li:tag:custodian.keep"


class Tag(StrEnum):
    DEPRECATION_CANDIDATE = "urn:li:tag:custodian.deprecation_candidate"
    STALE = "urn:li:tag:custodian.stale"
    STALE_UPSTREAM = "urn:li:tag:custodian.stale_upstream"
    UNMEASURED = "urn:li:tag:custodian.unmeasured"
    INCIDENT_IMPACTED = "urn:li:tag:custodian.incident_impacted"
    METRIC_CANONICAL = "urn:li:tag:custodian.metric_canonical"
    METRIC_NONCONFORMING = "urn:li:tag:custodian.metric_nonconforming"


class Property(StrEnum):
    DEADNESS_SCORE = "urn:li:structuredProperty:custodian.deadness_score"
    REASON = "urn:li:structuredProperty:custodian.reason"
    FRESHNESS_EVIDENCE = "urn:li:structuredProperty:custodian.freshness_evidence"
    CANONICAL_SQL = "urn:li:structuredProperty:custodian.canonical_sql"


class Owned(NamedTuple):
    tags: tuple[Tag, ...] = ()
    properties: tuple[Property, ...] = ()
    terms: bool = False


OWNED = {
    "sweep": Owned((Tag.DEPRECATION_CANDIDATE,), (Property.DEADNESS_SCORE, Property.REASON)),
    "freshness": Owned((Tag.STALE, Tag.STALE_UPSTREAM, Tag.UNMEASURED), (Property.FRESHNESS_EVIDENCE,)),
    "metrics": Owned((Tag.METRIC_CANONICAL, Tag.METRIC_NONCONFORMING), (Property.CANONICAL_SQL,), terms=True),
}


def own_prefix(entity_type: str, family: str = "") -> str:
    return f"urn:li:{entity_type}:custodian.{family}{'.' if family else ''}"


def own_urn(entity_type: str, family: str, *key: str) -> str:
    """The urn of an entity of ours. It follows from the key alone, so no rerun can make a second one."""
    return own_prefix(entity_type, family) + digest(*key)


def is_own(urn: str) -> bool:
    return urn.split(":", 3)[-1].startswith("custodian.")
