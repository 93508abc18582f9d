"""Finding retention and legal-hold markers among a table's tags, terms and properties."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import NamedTuple

from custodian_dagster.detectors.sweep.settings import Holds
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.labels import KEEP_TAG, is_own
from custodian_dagster.model.text import one_line, shorten
from custodian_dagster.model.urns import short_name

_FALSE = {"false", "no", "n", "f", "0", "00", "off", "none", "null", "na", "disabled", "released", "lifted"}
_NEGATED_NAME = re.compile(
    r"(?:^|[.:/])(?:no|not|non)[\W_]+(?:under[\W_]+|on[\W_]+)?(?:legal|retention|retain|litig)", re.I
)
# Engines count in days or less.
_POLICY_TERM = re.compile(r"year|month|\d\s*y(?:rs?)?\b|forever|permanent|indefinite", re.I)
_DENIAL = re.compile(r"(?<![a-z])(?:no|not|non|false|released|lifted|expired)(?![a-z])", re.I)
_PATH = re.compile(r"\S*[./\\]\S+")
_NAME_AND_VALUE = re.compile(r"(.+)[:=]([^:=]+)")


class Hold(NamedTuple):
    code: str
    pattern: str
    marker: str
    """Where it was found, in words."""


class _Marker(NamedTuple):
    kind: str
    names: tuple[str, ...]
    values: tuple[str, ...] = ()
    column: str = ""


def _squashed(text: str) -> str:
    return re.sub(r"[^\w*?]|_", "", text).casefold()


class HoldFinder:
    """A marker on a column, or on a schema or database that holds the table, holds the table too."""

    def __init__(self, estate: Estate, holds: Holds) -> None:
        self._estate = estate
        by_code = {"retention": holds.retention, "legal_hold": holds.legal_hold}
        self._patterns = [(code, pattern, _squashed(pattern)) for code, group in by_code.items() for pattern in group]
        self._engine_settings = [_squashed(pattern) for pattern in holds.engine_settings]
        self._fitting: dict[tuple[str, ...], list[tuple[str, str]]] = {}
        self._as_value = {glob.strip("*"): (code, pattern) for code, pattern, glob in self._patterns}
        # Most tables repeat the labels and properties of others.
        self._matching = lru_cache(16_384)(self._matches)
        self._label_marker = cache(self._marker_of_label)
        self._is_keep_tag = cache(self._names_keep_tag)

    def find(self, members: Sequence[Entity]) -> list[Hold]:
        found = [
            Hold(code, pattern, _describe(marker, holder))
            for holder in self._holders(members)
            for marker in self._markers(holder)
            for code, pattern in self._matching(marker)
        ]
        return list(dict.fromkeys(found)) if found else found

    def has_keep_tag(self, members: Sequence[Entity]) -> bool:
        return any(self._is_keep_tag(tag) for holder in self._holders(members) for tag in holder.tags)

    def _names_keep_tag(self, tag: str) -> bool:
        """Also as a source passes it on: `dbt:custodian.keep`, or with an id for its urn."""
        return any(name.rpartition(":")[2].casefold() == short_name(KEEP_TAG) for name in self._names(tag))

    def _holders(self, members: Sequence[Entity]) -> Sequence[Entity]:
        # People label the dbt node, which DataHub shows first. Deleting the model does not lift a hold on the data.
        estate = self._estate
        former = [estate.entities[urn] for member in members for urn in estate.lineage.former_siblings(member.urn)]
        if len(members) == 1 and not former:
            return self._with_parents(members[0])
        return list(
            {holder.urn: holder for each in (*members, *former) for holder in self._with_parents(each)}.values()
        )

    def _with_parents(self, entity: Entity) -> list[Entity]:
        chain = {entity.urn: entity}
        while entity.parent and entity.parent not in chain and entity.parent in self._estate.entities:
            entity = self._estate.entities[entity.parent]
            chain[entity.urn] = entity
        return [*chain.values()]

    def _markers(self, holder: Entity) -> Iterator[_Marker]:
        for urn in (*holder.tags, *holder.terms, *holder.column_labels):
            if not is_own(urn):
                yield self._label_marker(urn)
        if holder.properties or holder.column_properties:
            on_table = (("", *entry) for entry in holder.properties.items())
            for column, urn, values in (*on_table, *holder.column_properties):
                if not is_own(urn):
                    yield _Marker("property", self._names(urn), tuple(map(str, values)), column)
        for name, value in holder.custom_properties.items():
            yield _Marker("custom property", (name,), (value,))

    def _marker_of_label(self, urn: str) -> _Marker:
        names = self._names(urn)
        # Warehouse tags arrive as `name:value`.
        pair = _NAME_AND_VALUE.fullmatch(names[0])
        kind = "tag" if urn.startswith("urn:li:tag:") else "term"
        return _Marker(kind, (pair[1], *names[1:]), (pair[2],)) if pair else _Marker(kind, names)

    def _names(self, urn: str) -> tuple[str, ...]:
        """Its name, its id, and the glossary groups above it."""
        entity = self._estate.entities.get(urn)
        groups = [group.name for group in self._with_parents(entity)[1:]] if entity else []
        return (self._estate.name(urn), short_name(urn), *groups)

    def _matches(self, marker: _Marker) -> list[tuple[str, str]]:
        if marker.names not in self._fitting:
            self._fitting[marker.names] = self._fitting_patterns(marker.names)
        by_name = self._fitting[marker.names]
        if by_name and self._is_engine_setting(marker):
            return []
        values = [_squashed(value) for value in marker.values if len(value) < 60]
        if values and len(values) == len(marker.values) and _FALSE.issuperset(values):
            return []
        return by_name or [found for value in marker.values if len(value) < 200 for found in self._in_value(value)]

    def _in_value(self, value: str) -> list[tuple[str, str]]:
        """`retention` must be the whole value, since it is a business word too. A legal hold may name its case."""
        if found := self._as_value.get(_squashed(value)):
            return [found]
        fitting = [each for each in self._fitting_patterns((value,)) if each[0] == "legal_hold"]
        return [] if not fitting or _PATH.fullmatch(value) or _DENIAL.search(value) else fitting

    def _is_engine_setting(self, marker: _Marker) -> bool:
        if marker.kind != "custom property" or _POLICY_TERM.search(marker.values[0]):
            return False
        name = _squashed(marker.names[0])
        return any(fnmatchcase(name, glob) for glob in self._engine_settings)

    def _fitting_patterns(self, names: tuple[str, ...]) -> list[tuple[str, str]]:
        squashed = [_squashed(name) for name in names]
        fitting = [
            (code, pattern)
            for code, pattern, glob in self._patterns
            if any(fnmatchcase(name, glob) for name in squashed)
        ]
        return [] if fitting and _NEGATED_NAME.search(names[0]) else fitting


def _describe(marker: _Marker, holder: Entity) -> str:
    value = f" = {shorten(one_line(', '.join(marker.values)), 80)}" if marker.values else ""
    place = f" on {holder.name}" if holder.type == "container" else " on a soft-deleted sibling" * holder.removed
    column = f" on its column {marker.column}" if marker.column else ""
    return f"{marker.kind} {marker.names[0]}{value}{column}{place}"
