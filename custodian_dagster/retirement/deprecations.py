"""Reading deprecations just before a write, with the versions that make the write conditional."""

from collections.abc import Iterable

from custodian_dagster.catalog.facts import deprecation_of
from custodian_dagster.catalog.protocol import StoredEntity
from custodian_dagster.model.entity import Deprecation
from custodian_dagster.retirement.review import Review
from custodian_dagster.writeback.draft import aspect_of

ASPECT = "deprecation"


def approved_with(review: Review, table: str) -> tuple[str, ...]:
    """Its siblings, and those that it had when approved: a census may miss one, or its link may be gone."""
    approval = review.decisions.approval(review.estate, table)
    return tuple(dict.fromkeys([*review.estate.lineage.siblings(table), *(approval.urns if approval else ())]))


def read_deprecations(review: Review, tables: Iterable[str]) -> dict[str, StoredEntity]:
    urns = list(dict.fromkeys(urn for table in tables for urn in approved_with(review, table)))
    return review.run.catalog.get(urns, [ASPECT, "status"], stamps=True) if urns else {}


def in_force(stored: StoredEntity | None) -> Deprecation | None:
    return deprecation_of(aspect_of(stored, ASPECT))
