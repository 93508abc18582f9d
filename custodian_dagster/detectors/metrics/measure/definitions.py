"""Keeps the agreed definition of each declared metric, and notices when the SQL comes to mean something else."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NotRequired, TypedDict

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.metrics.model import CANONICAL_SQL, CUT_SHORT, Redefinition
from custodian_dagster.metrics.discovery.members import Metric, agrees
from custodian_dagster.metrics.engine import Comparison, Unknown, Verdict
from custodian_dagster.metrics.revisions.snapshot import Snapshot
from custodian_dagster.metrics.sources.library import Library
from custodian_dagster.metrics.sources.recipes import Recipe
from custodian_dagster.model.closings import Closing, Ending
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Record, Term
from custodian_dagster.model.text import markdown_text, moment
from custodian_dagster.model.urns import digest

KIND = "metric_definition"
_STATE_KEY = "metrics/definitions"
# A record holds two, and must stay far below the megabyte that an aspect may have.
_LONGEST_PACKED = 300_000
_UNDONE = Closing(Ending.RECOVERED, "The definition is as it was before.")

_Data = dict[str, Any]


class _Pending(TypedDict):
    id: str
    since: str
    sql: str


class _Stored(TypedDict):
    agreed: str
    followers: list[str]
    ending: NotRequired[str]
    pending: NotRequired[_Pending]


class Definitions:
    """The state holds each definition. Once one has changed, a record in the catalogue holds it and the decision."""

    def __init__(self, library: Library, estate: Estate, run: Run) -> None:
        self._library, self._estate, self._run = library, estate, run
        self._local: dict[str, _Data] = run.state.read(_STATE_KEY) or {}
        self._recorded = run.records.typed(KIND, _Stored)
        self._kept = dict(self._local)
        self._accepted: dict[str, _Data] = {}
        self._may_move = run.may_move_baseline("metrics")
        self.records: dict[str, Record] = {}
        self.endings: dict[str, Closing] = {}
        """By metric, why a change that was pending no longer is."""
        self.former_hosts: set[str] = set()
        """The models of dbt metrics that were removed while a change was pending. Their findings must end."""
        self.notices: list[str] = []

    @property
    def keep(self) -> Mapping[str, object]:
        return {_STATE_KEY: dict(self._kept)} if self._kept != self._local else {}

    def check(self, metric: Metric | Recipe) -> Redefinition | None:
        """How the canonical column differs from the agreed definition, if it does."""
        key, now = metric.name.casefold(), Snapshot.of(self._library, metric)
        recorded: _Data = dict(self._recorded.get(key, {}))
        known = self._accepted.get(key) or recorded or self._local.get(key)
        known = known or self._as_published(key, now)
        agreed = self._unpacked(metric, known.get("agreed"))
        comparison = self._compared(agreed, now) if agreed else None
        if agreed is None or comparison is None or comparison.verdict is Verdict.CONFORMING:
            ending = _UNDONE.reason if "pending" in known else known.get("ending", "")
            if ending:
                self.endings[key] = _UNDONE if ending == _UNDONE.reason else Closing(Ending.ACCEPTED, ending)
            is_as_stored = agreed is not None and agreed == now
            self._store(metric, _agreed(metric, known["agreed"] if is_as_stored else now.packed(), ending))
            return None
        pending = known.get("pending") or {}
        seen = self._unpacked(metric, pending.get("sql"))
        if seen is None or self._compared(seen, now).verdict is not Verdict.CONFORMING:
            if pending:
                self.endings[key] = Closing(Ending.OTHER, "The definition has changed again.")
            times = now.recipe.times + now.recipe.options if now.recipe else ()
            identity = digest(self._fingerprint(now), *(each.summary for each in comparison.differences), *times)
            pending = {"id": identity, "since": moment(self._run.now), "sql": now.packed()}
        self._store(metric, {"agreed": known["agreed"], "followers": known["followers"], "pending": pending})
        return Redefinition(pending["id"], pending["since"], str(agreed.column), comparison, tuple(known["followers"]))

    def accept(self, metric: Metric | Recipe, signature: str) -> None:
        key, ending = metric.name.casefold(), f"{signature} accepted the new definition."
        self._kept = dict(self._local)
        self._kept[key] = self._accepted[key] = _agreed(metric, Snapshot.of(self._library, metric).packed(), ending)
        self._store(metric, self._accepted[key])

    def forget_all_but(self, names: Sequence[str]) -> None:
        declared = {name.casefold() for name in names}
        stored: dict[str, Any] = {**self._local, **self._recorded}
        for key, data in stored.items():
            with suppress(ValueError):
                if key not in declared and "pending" in data and (was := Snapshot.unpacked(data["agreed"]).recipe):
                    self.former_hosts.add(was.host)
        self.records |= {key: Record(KIND, key, None) for key in self._recorded.keys() - declared}
        if self._may_move:
            self._kept = {key: data for key, data in self._kept.items() if key in declared}

    def _fingerprint(self, now: Snapshot) -> str:
        if now.has_a_total or not now.recipe:
            return self._library.project.column(now.column.model, now.column.column).fingerprint
        return digest(*now.recipe.periods, *(model.sql or "" for model in now.models))

    def _as_published(self, key: str, now: Snapshot) -> _Data:
        """With the state lost, the glossary term still has the canonical model's own SQL."""
        urn = Term(key, "", "").urn
        term = (
            self._run.catalog.get([urn], ["structuredProperties"]).get(urn)
            if self._estate.lineage.is_live(urn)
            else None
        )
        entries = term.aspects.get("structuredProperties", {}).get("properties", ()) if term else ()
        values = [value for each in entries if each["propertyUrn"] == CANONICAL_SQL for value in each["values"]]
        sql = values[0].get("string") if values else None
        if not sql or sql.endswith(CUT_SHORT):
            return {}
        models = tuple(replace(each, sql=sql) if each.name == now.column.model else each for each in now.models)
        return {"agreed": replace(now, models=models).packed(), "followers": []}

    def _compared(self, old: Snapshot, new: Snapshot) -> Comparison:
        try:
            return old.compare(new, self._library)
        except RecursionError:
            reason = f"The two versions of {new.column} are nested too deeply to compare."
            return Comparison(Verdict.UNKNOWN, unknowns=(Unknown(reason, "Compare their SQL by eye."),))

    def _unpacked(self, metric: Metric | Recipe, text: str | None) -> Snapshot | None:
        try:
            return Snapshot.unpacked(text) if text else None
        except ValueError as error:
            self.notices.append(f"The stored definition of {metric.name} is damaged ({error}). Today's replaces it.")
            return None

    def _store(self, metric: Metric | Recipe, data: _Data) -> None:
        key = metric.name.casefold()
        if self._may_move or key not in self._local:
            self._kept[key] = data
        if "pending" not in data and not data["ending"] and key not in self._recorded:
            return
        if max(len(data["agreed"]), len(data.get("pending", {}).get("sql", ""))) > _LONGEST_PACKED:
            self.notices.append(f"The definition of {metric.name} is too long for the catalogue, and is kept locally.")
            self.records[key] = Record(KIND, key, None)
            return
        text = f"The SQL of {metric.name} as it was last agreed. Custodian compares each day's with it."
        self.records[key] = Record(KIND, key, data, f"Custodian: the agreed {metric.name}", markdown_text(text))


def _agreed(metric: Metric | Recipe, packed: str, ending: str) -> _Data:
    others = metric.members[1:] if isinstance(metric, Metric) else ()
    followers = sorted(str(member.ref) for member in others if agrees(member.comparison))
    return {"agreed": packed, "followers": followers, "ending": ending}
