"""What to do about a cause, from the kind of evidence that names it."""

import re
import shlex
from collections.abc import Sequence

from custodian_dagster.model.estate import Estate
from custodian_dagster.model.investigation import Clue, Kind, Topic
from custodian_dagster.model.text import counted, some_of
from custodian_dagster.model.times import day
from custodian_dagster.model.urns import entity_type

_LOADER = re.compile(
    r"\b(extractor|loader|connector|scraper|parser|importer|exporter|consumer|sync|feed|export|import|extract|"
    r"pipeline|dag|job|mapping|replication)\b",
    re.I,
)
_BY_TOPIC = {
    Topic.UNADAPTED: "Fix the {loader} of {name}, so that it follows the change.",
    Topic.ACCESS: "Restore the access of the {loader} of {name}.",
    Topic.PAUSED: "Switch the {loader} of {name} back on, or find out why it must stay off.",
    Topic.HALTED: "Fix the {loader} of {name}, and run it again.",
    Topic.MISSING: "Fix the {loader} of {name}, so that nothing is left out.",
    Topic.DUPLICATES: "Remove the duplicates from {name}, and make its {loader} safe to repeat.",
    Topic.WRONG: "Fix the {loader} of {name}, and correct the values that it wrote.",
    Topic.CHANGED: "Adapt what reads {name} to the change, or undo it.",
}
_BY_KIND = {
    Kind.FAILED_RUN: "Read the log of the failed run of {name}, fix the job, and run it again.",
    Kind.FAILED_ASSERTION: "Find the rows of {name} that fail the assertion, and fix the load that wrote them.",
    Kind.SCHEMA_CHANGE: "Restore the schema of {name}, or adapt what reads it.",
    Kind.SQL_CHANGE: "Review the change to the SQL of {name}, and revert it if it was not meant to have this effect.",
    Kind.DEPRECATION: "Move what reads {name} to {replacement}.",
    Kind.DELETION: "Restore {name}, or point what reads it at another source.",
}
_LOSES_DATA = {Topic.UNADAPTED, Topic.ACCESS, Topic.PAUSED, Topic.HALTED, Topic.MISSING, Topic.WRONG}


def recommend(
    estate: Estate,
    target: str,
    cause: Clue | None,
    owners: Sequence[str],
    unowned: Sequence[str],
    called: str = "custodian",
) -> list[str]:
    actions = _mend(estate, target, cause) if cause else _look_further(estate, target)
    if owners:
        actions.append(f"Tell the owners: {some_of([*owners], 8)}.")
    if unowned:
        actions.append(f"Find an owner for {counted(len(unowned), 'asset')} with none.")
    return [*actions, f"Once it is mended, close this with: {called} investigate {_argument(estate, target)} --close"]


def _mend(estate: Estate, target: str, cause: Clue) -> list[str]:
    name = estate.name(cause.urn)
    if cause.by_llm:
        return [
            f"Ask the owner of {name} whether the quoted line explains the fault: only a language model suggests it."
        ]
    by_topic = next((text for topic, text in _BY_TOPIC.items() if topic in cause.topics), None)
    fix = _BY_KIND.get(cause.kind) or by_topic or "Resolve what is reported on {name} first."
    loaders = [word.lower() for word in _LOADER.findall(cause.quote)] if "description" in cause.place else []
    deprecation = estate.entities[cause.urn].deprecation
    replacement = deprecation and deprecation.replacement and estate.name(deprecation.replacement)
    loader = "extractor" if "extractor" in loaders else next(iter(loaders), "load")
    actions = [fix.format(name=name, loader=loader, replacement=replacement or "its replacement")]
    if _LOSES_DATA.intersection(cause.topics) and cause.kind is not Kind.DEPRECATION:
        what = name if entity_type(cause.urn) == "dataset" else f"what {name} writes"
        since = f" from {day(cause.at)}" if cause.at and cause.kind is Kind.NOTE else " from its last good load"
        actions.append(f"Backfill {what}{since}.")
    between = {*estate.lineage.upstream(target), target}
    on_the_way = [urn for urn in estate.lineage.downstream(cause.urn) if urn in between]
    tables = list({estate.lineage.primary(urn): None for urn in on_the_way if entity_type(urn) == "dataset"})
    if tables:
        actions.append(f"Then rebuild {some_of([estate.name(urn) for urn in tables], 8)}, and all that reads them.")
    return actions


def _look_further(estate: Estate, target: str) -> list[str]:
    name = estate.name(target)
    parents = list({estate.lineage.primary(urn): None for urn in estate.lineage.producers(target)})
    if not parents:
        return [f"The catalogue has no lineage into {name}: check the job that loads it, and ingest that lineage."]
    return [
        f"Check the logs of what builds {name}, then the data of {some_of([estate.name(urn) for urn in parents])}.",
        "Add freshness rules or assertions upstream, so that the next fault leaves evidence.",
    ]


def _argument(estate: Estate, target: str) -> str:
    """Its name if nothing else answers to that, else its urn."""
    name = estate.name(target)
    table = estate.lineage.siblings(target)
    is_shared = any(each.name.casefold() == name.casefold() and each.urn not in table for each in estate.rows)
    return shlex.quote(target if is_shared else name)
