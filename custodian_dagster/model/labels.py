"""The names of what Custodian writes into DataHub, and how a detector declares its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from custodian_dagster.model.urns import digest

ACTOR = "urn:li:corpuser:custodian"
SOURCE = "urn:li:dataPlatform:custodian"
"""The attribution on our entries in shared lists, which is how we remove ours alone."""


KEEP_TAG = "urn:li:tag:custodian.keep"
INCIDENT_IMPACTED = "urn:li:tag:custodian.incident_impacted"
AMBER, RED, GREY, GREEN = "#d97706", "#dc2626", "#6b7280", "#16a34a"


@dataclass(frozen=True)
class TagText:
    colour: str
    description: str


@dataclass(frozen=True)
class PropertyText:
    title: str
    value_type: str
    description: str
    holders: tuple[str, ...] = ("dataset",)


@dataclass(frozen=True)
class Owned:
    """What one detector may write, and so what is removed again when it is no longer wanted, or by `purge`."""

    tags: Mapping[str, TagText] = field(default_factory=dict)
    properties: Mapping[str, PropertyText] = field(default_factory=dict)
    terms: bool = False
    assertions: bool = False
    summaries: tuple[str, ...] = ()
    """The families of its documents that describe the present, and that `purge` therefore withdraws."""
    offered: Mapping[str, TagText] = field(default_factory=dict)
    """Tags that are defined along with its own, for people to attach."""
    witnesses: Mapping[str, str] = field(default_factory=dict)
    """By tag, a property whose presence shows that we attached the tag, even when the local state is lost."""
    traces: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """By tag, a property and a pattern for its value when we want the tag. Trusted only after the state is lost."""


IMPACT = Owned({INCIDENT_IMPACTED: TagText(RED, "It depends on something that has an open incident.")})


def own_prefix(entity_type: str, family: str = "") -> str:
    return f"urn:li:{entity_type}:custodian.{family}{'.' if family else ''}"


def own_urn(entity_type: str, family: str, *key: str) -> str:
    """The urn of an entity of ours. It follows from the key alone, so no rerun can make a second one."""
    return own_prefix(entity_type, family) + digest(*key)


def is_own(urn: str) -> bool:
    return urn.split(":", 3)[-1].startswith("custodian.")
