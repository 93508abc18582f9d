"""From the breaks that share a root to the one finding about them."""

from collections.abc import Mapping, Sequence

from custodian_dagster.detection.features import ColumnLineage, impact_facts, model_suffix
from custodian_dagster.detectors.schema.model import Change, FieldChange
from custodian_dagster.model.damage import Damage, Harm
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding, Severity
from custodian_dagster.model.text import counted, some_of

NAME = "schema"
_COLUMNS_SHOWN = 15


def schema_finding(
    estate: Estate, columns: ColumnLineage, root: str, breaks: Mapping[str, Sequence[FieldChange]]
) -> Finding:
    """`breaks` holds, by dataset, those that began at the table `root`."""
    at_root = [urn for urn in estate.lineage.siblings(root) if urn in breaks]
    own = _outermost({change.column.casefold(): change for urn in at_root[::-1] for change in breaks[urn]})
    echoes = list(dict.fromkeys(estate.lineage.primary(urn) for urn in breaks if urn not in at_root))
    impact = columns.impact({urn: [change.column for change in changes] for urn, changes in breaks.items()})
    consumed = bool(estate.lineage.consumers(root))
    name = estate.name(at_root[0])
    facts = [(f"Column {change.column}", change.detail) for change in own[:_COLUMNS_SHOWN]]
    if len(own) > _COLUMNS_SHOWN:
        facts.append(("More columns", some_of([change.column for change in own[_COLUMNS_SHOWN:]], 30)))
    if echoes:
        facts.append(("Same break downstream", some_of([estate.name(urn) for urn in echoes], 10)))
    facts += impact_facts(estate, impact)
    if not consumed:
        facts.append(("Consumers", "none in the catalogue, so no incident is raised"))
    return Finding(
        NAME,
        cause=root,
        severity=Severity.CRITICAL if consumed else Severity.WARNING,
        title=f"{name} {_headline(own)}{model_suffix(estate, impact)}",
        short_title=f"{name} {_headline(own)}",
        urn=at_root[0],
        facts=tuple(facts),
        next_step=(
            f"Restore the {'column' if len(own) == 1 else 'columns'}. If the change is intended, update what reads "
            f"the table and run `custodian accept {estate.argument(root)} --schema`."
        ),
        affected=tuple(dict.fromkeys([*echoes, *(urn for urn, _ in impact.hit if urn != root), *impact.affected])),
        owners=estate.owners(root),
        incident_type="DATA_SCHEMA" if consumed else None,
        impacted=impact.models,
        evidence="; ".join(f"{change.column} {change.change} {change.after or ''}" for change in own),
        damage=Damage(
            tuple({Harm.COLUMNS_RETYPED if each.change is Change.RETYPED else Harm.COLUMNS_LOST: None for each in own}),
            columns=tuple(change.column for change in own),
            is_traced=True,
        ),
    )


def _outermost(changes: Mapping[str, FieldChange]) -> list[FieldChange]:
    """When a record breaks, its members go with it and need no mention."""

    def is_member(name: str) -> bool:
        return any(name[:end] in changes for end, character in enumerate(name) if character == ".")

    return [changes[name] for name in sorted(changes) if not is_member(name)]


def _headline(changes: Sequence[FieldChange]) -> str:
    names = some_of([change.column for change in changes], 3)
    kinds, noun = {change.change for change in changes}, "column" if len(changes) == 1 else "columns"
    if kinds == {Change.REMOVED}:
        return f"lost {noun} {names}"
    if kinds == {Change.RETYPED}:
        return f"changed the type of {names}"
    if kinds == {Change.RENAMED} and len(changes) == 1:
        return f"likely renamed {names} to {changes[0].renamed_to}"
    return f"broke {counted(len(changes), 'column')}: {names}"
