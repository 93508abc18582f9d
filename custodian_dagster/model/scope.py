"""Which tables a run may judge. Lineage is always read whole."""

from dataclasses import dataclass

from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate, name_matches
from custodian_dagster.model.text import counted
from custodian_dagster.model.urns import short_name


@dataclass(frozen=True, slots=True)
class Scope:
    """A table is inside if, for each kind of filter given, it or a sibling fits one of the values."""

    platforms: tuple[str, ...] = ()
    domains: tuple[str, ...] = ()
    envs: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    """ML models, by urn or name: the tables upstream of them."""
    changed: tuple[str, ...] = ()
    """The urns that an incremental run is about. In a merged census, they limit it to the tables near them."""

    def __bool__(self) -> bool:
        return any((self.platforms, self.domains, self.envs, self.names, self.models, self.changed))

    def __str__(self) -> str:
        filters = {
            "platform": self.platforms,
            "domain": self.domains,
            "environment": self.envs,
            "name": self.names,
            "inputs of": self.models,
        }
        limits = [f"{kind} {' or '.join(values)}" for kind, values in filters.items() if values]
        limits += [f"the tables near {counted(len(self.changed), 'change')}"] * bool(self.changed)
        return ", ".join(limits) or "everything"

    def select(self, estate: Estate) -> frozenset[str]:
        """The urns of the live datasets inside."""
        if not self:
            return frozenset(entity.urn for entity in estate.datasets)
        models = [estate.resolve(model, ("mlModel", "mlModelGroup")).urn for model in self.models]
        inputs = estate.lineage.upstream(*models)
        datasets = estate.datasets
        if self.changed and (merged := estate.coverage.merged):
            datasets = [entity for entity in datasets if entity.urn in merged.affected]
        return frozenset(
            entity.urn
            for entity in datasets
            if (not models or entity.urn in inputs) and self._fits(estate, estate.table(entity.urn))
        )

    def _fits(self, estate: Estate, table: list[Entity]) -> bool:
        return (
            _overlap(self.platforms, [member.platform for member in table])
            and _overlap(self.envs, [member.env for member in table])
            and (not self.domains or _overlap(self.domains, domain_names(estate, table)))
            and (not self.names or any(name_matches(name, member) for name in self.names for member in table))
        )


def domain_names(estate: Estate, table: list[Entity]) -> list[str | None]:
    """The urn, id and name of each domain that the table is in, parent domains included."""
    urns = [urn for member in table for urn in member.domains]
    for urn in urns:
        domain = estate.entities.get(urn)
        if domain and domain.parent and domain.parent not in urns:
            urns.append(domain.parent)
    return [name for urn in urns for name in (urn, short_name(urn), estate.name(urn))]


def _overlap(wanted: tuple[str, ...], actual: list[str | None]) -> bool:
    return not wanted or not {name.casefold() for name in wanted}.isdisjoint(name.casefold() for name in actual if name)
