"""Listing Custodian's own entities among people's, some of which its account may not read."""

from typing import NamedTuple

from custodian_dagster.catalog.protocol import CatalogReader, Forbidden, Guarded
from custodian_dagster.model.labels import own_prefix


class OwnListing(NamedTuple):
    urns: list[str]
    gap: str | None = None
    """Why some of ours may be missing, with the fix."""

    def whole(self) -> list[str]:
        if self.gap:
            raise Forbidden(self.gap)
        return self.urns


def list_own(catalog: CatalogReader, entity_type: str, family: str = "") -> OwnListing:
    """A refused entity is no gap if the server's count shows that it is not one of these."""
    prefix, urns = own_prefix(entity_type, family), []
    try:
        for urn in catalog.list_urns(entity_type):
            if urn.startswith(prefix):
                urns.append(urn)
    except Forbidden as refusal:
        if not _are_all(catalog, prefix, len(urns)):
            return OwnListing(urns, f"Not all of Custodian's own entities ({prefix}…) could be read. {refusal}")
    return OwnListing(urns)


def _are_all(catalog: CatalogReader, prefix: str, listed: int) -> bool:
    try:
        count = catalog.count_under(prefix) if isinstance(catalog, Guarded) else None
    except Forbidden:
        return False
    return count is not None and count <= listed
