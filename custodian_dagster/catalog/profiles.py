"""What users and groups are called."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from custodian_dagster.catalog.protocol import CatalogError, CatalogReader, StoredEntity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import one_line
from custodian_dagster.model.urns import entity_type, short_name

# What a person edited comes before what was ingested.
PROFILES = {
    "corpuser": ("corpUserEditableInfo", "corpUserInfo"),
    "corpGroup": ("corpGroupEditableInfo", "corpGroupInfo"),
}
_ROWS_AHEAD = 250


def profile_values(entity: StoredEntity, field: str) -> list[str]:
    values = (entity.aspects.get(name, {}).get(field) for name in PROFILES.get(entity_type(entity.urn), ()))
    return [str(value).strip() for value in values if value]


def display_name(entity: StoredEntity) -> str:
    names = (*profile_values(entity, "displayName"), *profile_values(entity, "fullName"), short_name(entity.urn))
    return one_line(names[0])


def display_names(catalog: CatalogReader, urns: Iterable[str]) -> dict[str, str]:
    stored = {urn: StoredEntity(urn, {}) for urn in urns}
    for kind, aspects in PROFILES.items():
        if wanted := [urn for urn in stored if entity_type(urn) == kind]:
            stored |= catalog.get(wanted, aspects)
    return {urn: display_name(entity) for urn, entity in stored.items()}


class OwnerNames(dict[str, str]):
    """Reads each name when it is first needed. Where profiles cannot be read, the ids stand in."""

    def __init__(self, catalog: CatalogReader | None, soon_needed: Iterable[str] = ()) -> None:
        self._catalog = catalog
        self._read(dict.fromkeys(soon_needed))

    def __missing__(self, urn: str) -> str:
        return self.of([urn])[0]

    def of(self, urns: Sequence[str]) -> tuple[str, ...]:
        """With one request for all that are not known yet."""
        self._read(urn for urn in urns if urn not in self)
        return tuple(self.setdefault(urn, short_name(urn)) for urn in urns)

    def for_view(self, rows: Iterable[object], estate: Estate) -> Callable[[str], str]:
        """A view asks for one name at a time, so the first that is unknown brings those of its first rows with it."""
        tables = (urn for row in islice(rows, _ROWS_AHEAD) if (urn := getattr(row, "urn", None)))
        ahead = (owner for urn in tables for owner in estate.owners(urn))
        return lambda urn: self[urn] if urn in self else self.of([urn, *ahead])[0]

    def _read(self, urns: Iterable[str]) -> None:
        try:
            self.update(display_names(self._catalog, urns) if self._catalog else {})
        except CatalogError:
            self._catalog = None
