"""From each detector's own findings to one finding for each fault, which lists the rest as its symptoms."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from custodian_dagster.detection.causes.incidents import OwnIncidents
from custodian_dagster.detection.causes.rules import find_causes
from custodian_dagster.detection.causes.sightings import STATE_KEY, OpenFaults, Sighting
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.snoozes import with_snoozes
from custodian_dagster.model.damage import Symptom
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding, Judgement
from custodian_dagster.storage.lock import history_lock
from custodian_dagster.storage.state import StateStore

# With no open incident to vouch for it, a fault that nothing has seen for this long explains nothing.
_TRUSTED_FOR = timedelta(days=3)
_WAIT_FOR_NEXT_RUN = timedelta(hours=26)
_SYMPTOMS_SHOWN = 8


def open_faults(state: StateStore) -> OpenFaults:
    """Every fault that stood when its detector last ran, each symptom with its root."""
    return state.read(STATE_KEY, OpenFaults) or OpenFaults()


def fold_run(judgements: Sequence[Judgement], estate: Estate, run: Run) -> list[Judgement]:
    """Folds a run's findings into each other and into the faults of earlier runs, and remembers them for later ones.

    A cause that this run did not judge is carried in the judgement of its symptom. So its incident gains the symptom,
    and it is told if only a dry run had seen it. A judgement that a later one has overtaken is kept apart.
    """
    with history_lock(run.settings, STATE_KEY):
        known = open_faults(run.state).trusted(max(run.now, run.as_of))
        past = [each for each in judgements if known.is_ahead_of(each, run.now)]
        folded = _Folding(past, estate, OpenFaults(), None, run.now).judgements()
        if current := [each for each in judgements if not known.is_ahead_of(each, run.now)]:
            has_faults = any(finding.damage for judgement in current for finding in judgement.findings)
            folding = _Folding(current, estate, known, OwnIncidents(run.catalog) if has_faults else None, run.now)
            run.state.write(STATE_KEY, folding.to_keep())
            folded += (with_snoozes(each, estate, run) if each.symptoms else each for each in folding.judgements())
    by_detector = {each.detector: each for each in folded}
    return [by_detector[each.detector] for each in judgements]


def fold_stored(judgements: Sequence[Judgement], estate: Estate, state: StateStore, now: datetime) -> list[Judgement]:
    """The same for results that are read again. It changes no state."""
    return _Folding(judgements, estate, open_faults(state), None, now).judgements()


class _Folding:
    def __init__(
        self,
        judgements: Sequence[Judgement],
        estate: Estate,
        known: OpenFaults,
        incidents: OwnIncidents | None,
        now: datetime,
    ) -> None:
        self._judgements, self._estate, self._incidents = judgements, estate, incidents
        self._as_of = max((each.as_of for each in judgements), default=now)
        self._found = {finding.incident_urn for each in judgements for finding in each.findings}
        self._faults = known.with_judgements(judgements, now)
        self._standing = {key: each for key, each in self._faults.sightings.items() if self._stands(key, each)}
        self._forgotten = self._only_in_incidents(known)
        roots = find_causes(estate, self._standing | self._forgotten)
        self._roots = {key: root for key, root in roots.items() if key in self._standing}
        self._mended = self._wait_for_next_runs({**known.mended, **known.sightings})
        self._causes = self._mended | self._standing | self._forgotten
        self._symptoms: dict[str, list[str]] = defaultdict(list)
        for key in sorted(self._roots, key=lambda key: self._standing[key].finding.title):
            self._symptoms[self._roots[key]].append(key)

    def _stands(self, key: str, sighting: Sighting) -> bool:
        table = self._estate.table(sighting.urn)
        is_absent = all(member.removed for member in table)
        if (is_absent and self._estate.coverage.complete) or any(member.deprecation for member in table):
            return False
        if key in self._found or self._incidents is None:
            return True
        if self._incidents.ended_after(key, sighting.looked_at) and not sighting.root:
            return False
        return is_absent or self._incidents.is_open(key) or self._as_of - sighting.last_seen <= _TRUSTED_FOR

    def _only_in_incidents(self, known: OpenFaults) -> dict[str, Sighting]:
        """After local state was lost, until their detectors run again."""
        opened = self._incidents.sightings(self._as_of) if self._incidents else {}
        judged = {each.detector: each.judged for each in self._judgements}
        return {
            key: each
            for key, each in opened.items()
            if key not in self._faults.sightings and key not in known.sightings and self._stands(key, each)
            if each.urn not in judged.get(each.finding.detector, ())
        }

    def _wait_for_next_runs(self, earlier: Mapping[str, Sighting]) -> dict[str, Sighting]:
        """A failed build is no news just because its cause was mended: it has not been tried since."""
        mended = {}
        for key, each in self._standing.items():
            root, recorded_at = earlier.get(each.root or ""), each.damage.recorded_at
            if not (each.root and root and recorded_at) or key in self._roots or each.root in self._standing:
                continue
            if recorded_at == earlier[key].damage.recorded_at and self._as_of - root.last_seen <= _WAIT_FOR_NEXT_RUN:
                self._roots[key], mended[each.root] = each.root, root
        for key, nearer in self._roots.items():
            self._roots[key] = self._roots.get(nearer, nearer)
        return mended

    def to_keep(self) -> OpenFaults:
        sightings = {key: replace(each, root=self._roots.get(key)) for key, each in self._standing.items()}
        return replace(self._faults, sightings=sightings, mended=self._mended)

    def judgements(self) -> list[Judgement]:
        folded, carried = [], set(self._found)
        for judgement in self._judgements:
            keys = [finding.incident_urn for finding in judgement.findings]
            symptoms = [key for key in keys if key in self._roots]
            findings = [self._told(each) for each in judgement.findings if each.incident_urn not in self._roots]
            for root in dict.fromkeys(self._roots[key] for key in symptoms):
                if root not in carried and root in self._standing:
                    carried.add(root)
                    findings.append(self._told(replace(self._standing[root].finding, snoozed_until=None)))
            folded.append(replace(judgement, findings=tuple(findings), symptoms=tuple(map(self._symptom, symptoms))))
        return folded

    def _symptom(self, key: str) -> Symptom:
        each = self._standing[key]
        return Symptom(
            each.finding.detector, each.finding.cause, each.finding.title, each.urn, self._causes[self._roots[key]].urn
        )

    def _told(self, root: Finding) -> Finding:
        """As grave as its gravest symptom, and with all that they affect."""
        if not (keys := self._symptoms.get(root.incident_urn)):
            return root
        symptoms = [self._standing[key].finding for key in keys]
        # That a table cannot be measured is the least of it.
        titles = [each.title for each in sorted(symptoms, key=lambda each: not each.incident_type)]
        more = [f"and {len(titles) - _SYMPTOMS_SHOWN:,} more"] if len(titles) > _SYMPTOMS_SHOWN else []
        primary = self._estate.lineage.primary
        affected = (urn for each in symptoms for urn in (each.urn or "", *each.affected))
        severities = [root.severity, *(each.severity for each in symptoms if not each.snoozed_until)]
        return replace(
            root,
            severity=max(severities, key=lambda severity: severity.rank),
            facts=(*root.facts, ("Symptoms", "; ".join([*titles[:_SYMPTOMS_SHOWN], *more]))),
            affected=tuple(
                dict.fromkeys([*root.affected, *(urn for urn in affected if primary(urn) != primary(root.urn or ""))])
            ),
            impacted=tuple(dict.fromkeys(urn for each in (root, *symptoms) for urn in each.impacted)),
            evidence=root.evidence or repr((root.title, root.facts)),
            symptoms=tuple(map(self._symptom, keys)),
        )
