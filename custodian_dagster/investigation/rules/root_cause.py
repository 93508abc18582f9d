"""Ranking an asset and everything upstream of it by the evidence on record. Distance earns nothing."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cache
from itertools import chain

from custodian_dagster.model.investigation import AllClear, Clue, Kind, Suspect, Topic
from custodian_dagster.model.lineage import Lineage, strongly_connected
from custodian_dagster.model.text import moment

ENOUGH = 30
"""The weight that one clue needs to name a cause. Weaker ones do not add up to it."""
FIRM = 40
"""The weight at which a clue explains the symptoms downstream of it."""
_CORROBORATION, _SYMPTOM_EXPLAINED, _BLAMED_BEFORE, _SHARED_WORD, _SHARED_TOPIC = 10, 15, 5, 8, 10
_NOTHING = "nothing on record points to it"
_NO_CAUSE = "that does not make it the cause"
_COMMON_WORDS = frozenset(
    ("the", "and", "for", "are", "was", "has", "not", "all", "with", "from", "that", "this", "have", "been", "since")
) | {"data", "table", "dashboard", "shows", "look", "looks", "some", "after", "every", "still"}
_SYMPTOM_WORDS = {
    Topic.HALTED: r"stale|late|old|behind|no new|not updat|stopp|frozen|flat|stuck",
    Topic.MISSING: r"missing|null|empty|blank|zero|drop|low|fewer|gap",
    Topic.DUPLICATES: r"duplic|doubl|twice|too high|inflat",
    Topic.CHANGED: r"column|schema|type|sql|renam",
}


def rank_suspects(
    lineage: Lineage,
    target: str,
    hops: Mapping[str, int],
    clues: Iterable[Clue],
    all_clears: Iterable[AllClear],
    symptom: str = "",
    blamed_before: Collection[str] = (),
    findings: Iterable[tuple[str, str]] = (),
) -> list[Suspect]:
    """One for each table in `hops`. The first is the cause, unless it is ruled out too."""
    cleared: dict[str, list[AllClear]] = defaultdict(list)
    for all_clear in all_clears:
        cleared[lineage.primary(all_clear.urn)].append(all_clear)
    measured: dict[str, list[str]] = defaultdict(list)
    for urn, statement in findings:
        measured[lineage.primary(urn)].append(statement)
    found: dict[str, list[Clue]] = {lineage.primary(urn): [] for urn in hops}
    for clue in clues:
        table = lineage.primary(clue.urn)
        found[table].append(_in_context(clue, symptom, cleared[table]))
    for listed in found.values():
        listed[:] = {(clue.kind, clue.quote): clue for clue in sorted(listed, key=lambda clue: clue.weight)}.values()
        listed.sort(key=_telling)
    target = lineage.primary(target)
    strong = {table: [clue for clue in listed if _counts(clue)] for table, listed in found.items()}
    echoes, explainers = _explanations(lineage, target, strong)
    suspects = []
    for table, listed in found.items():
        score = _score(strong[table])
        if score:
            score += _SYMPTOM_EXPLAINED * (table in explainers)
            score += _BLAMED_BEFORE * (table in blamed_before)
        if table in echoes:
            reason = "it shows symptoms, which the evidence upstream of it explains"
        elif table == target and strong[table] and all(clue.is_symptom for clue in strong[table]):
            reason = "what is on record is the symptom, not its cause"
        else:
            reason = "" if score else _why_not(listed, cleared[table], is_found=bool(measured[table]))
        if reason:
            reason = "; ".join(dict.fromkeys([*measured[table], reason]))
        suspects.append(Suspect(table, hops[table], score, tuple(listed), reason))
    return sorted(suspects, key=_rank)


def _counts(clue: Clue) -> bool:
    return not clue.dismissed and clue.weight >= ENOUGH


def _telling(clue: Clue) -> tuple[bool, bool, int, str]:
    """A clue that says why comes before one that only says that."""
    return not _counts(clue), clue.is_symptom, -clue.weight, clue.quote


def _rank(suspect: Suspect) -> tuple[bool, int, float, int, str]:
    """Between equals, the more recent comes first, and then the one further up, which can explain the other."""
    at = suspect.clues[0].at if suspect.clues else None
    order = -suspect.hops if suspect.score else suspect.hops
    return bool(suspect.ruled_out), -suspect.score, -at.timestamp() if at else 0, order, suspect.urn


def _score(clues: Sequence[Clue]) -> int:
    kinds = {clue.kind for clue in clues}
    return max(clue.weight for clue in clues) + _CORROBORATION * (len(kinds) - 1) if clues else 0


def _explanations(lineage: Lineage, target: str, strong: Mapping[str, list[Clue]]) -> tuple[set[str], set[str]]:
    """The tables whose symptoms firm evidence upstream explains, and the tables that have that evidence.

    One pass down the lineage and one back up, since a long chain can have a symptom on every table. The members of a
    cycle are taken together, so that it does not explain itself.
    """

    @cache
    def parents(table: str) -> list[str]:
        # A deleted table is no part of the lineage, but it is a suspect.
        recorded = (urn for member in lineage.siblings(table) for urn in lineage.recorded_producers(member))
        return [lineage.primary(urn) for urn in recorded if lineage.is_live(urn) or urn in strong]

    firm = {table for table, clues in strong.items() if table != target and any(c.weight >= FIRM for c in clues)}
    only_symptoms = {table for table, clues in strong.items() if clues and all(clue.is_symptom for clue in clues)}
    groups = [(group, {*chain(*map(parents, group))} - {*group}) for group in strongly_connected(strong, parents)]
    below_firm: set[str] = set()
    for group, above in groups:
        if above & firm or above & below_firm:
            below_firm.update(group)
    echoes = below_firm & only_symptoms
    above_echo: set[str] = set()
    for group, above in reversed(groups):
        if any(table in echoes or table in above_echo for table in group):
            above_echo |= above
    return echoes, above_echo & firm


def _in_context(clue: Clue, symptom: str, all_clears: Sequence[AllClear]) -> Clue:
    if clue.dismissed:
        return clue
    newest = max((each.newest_row for each in all_clears if each.newest_row), default=None)
    says_only_stopped = bool(clue.topics) and {*clue.topics} <= {Topic.HALTED, Topic.PAUSED}
    if clue.kind is Kind.NOTE and says_only_stopped and newest and clue.at and newest > clue.at + timedelta(days=2):
        # A part of the load may have stopped, so the note still counts.
        statement = f"{clue.statement}, though rows have arrived since (the newest at {moment(newest)})"
        clue = replace(clue, weight=min(clue.weight, ENOUGH), statement=statement)
    shared = len(_words(symptom) & _words(f"{clue.place} {clue.quote}"))
    fits = any(re.search(rf"\b(?:{_SYMPTOM_WORDS[t]})", symptom.lower()) for t in clue.topics if t in _SYMPTOM_WORDS)
    # A symptom helps to choose among evidence. It turns nothing into evidence.
    bonus = _SHARED_WORD * min(shared, 3) + _SHARED_TOPIC * fits if _counts(clue) else 0
    return replace(clue, weight=clue.weight + bonus)


def _words(text: str) -> set[str]:
    return {word.rstrip("s")[:7] for word in re.findall(r"[^\W_]{3,}", text.lower()) if word not in _COMMON_WORDS}


def _why_not(clues: Sequence[Clue], all_clears: Sequence[AllClear], *, is_found: bool) -> str:
    reasons = [
        f"its {clue.place} does not count, as {clue.dismissed}"
        if clue.dismissed
        else f"{clue.statement}, which is too little to blame it"
        for clue in clues[:2]
    ]
    return "; ".join(
        dict.fromkeys([*(reasons or [_NO_CAUSE if is_found else _NOTHING]), *(each.statement for each in all_clears)])
    )
