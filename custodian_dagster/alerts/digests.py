"""One digest for each owner, of what the latest results ask of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from custodian_dagster.alerts.owners import Owner, resolve_owners
from custodian_dagster.catalog.own_entities import list_own
from custodian_dagster.catalog.protocol import CatalogReader
from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.detection.causes.folding import fold_stored
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.snoozes import with_snoozes
from custodian_dagster.detectors.registry import DETECTORS, kind_of
from custodian_dagster.detectors.sweep.detector import DETECTOR as SWEEP
from custodian_dagster.detectors.sweep.measure.decisions import Decisions
from custodian_dagster.detectors.sweep.measure.ledger import RECORD, read_ledger
from custodian_dagster.detectors.sweep.model.gain import Gain, gain_of
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding, Judgement, Severity
from custodian_dagster.model.labels import ACTOR, own_prefix
from custodian_dagster.model.text import counted, some_of
from custodian_dagster.model.times import from_millis
from custodian_dagster.render.commands import program, with_program
from custodian_dagster.render.links import datahub_url
from custodian_dagster.writeback.draft import aspect_of, is_removed
from custodian_dagster.writeback.incidents import ACTIVE, INFO, RESOLVED

UNOWNED = "unowned"
# The heading of each part, and the noun that counts its items.
PARTS = {
    "Incidents": "incident",
    "Staged for retirement": "staged table",
    "Metric definitions": "metric finding",
    "Also worth a look": "other finding",
}
_INCIDENTS, _STAGED, _METRICS, _OTHERS = PARTS


@dataclass(frozen=True, slots=True)
class Item:
    part: str
    title: str
    severity: str
    facts: tuple[tuple[str, str], ...]
    next_step: str
    url: str | None


@dataclass(frozen=True, slots=True)
class Digest:
    owner: str
    """An urn, or `UNOWNED`."""
    name: str
    addresses: tuple[str, ...]
    items: tuple[Item, ...]
    as_of: datetime
    """The time of the oldest result that it rests on."""
    caveat: str = ""
    gain: str = ""
    """The storage that is staged and retired, in the whole estate."""

    @property
    def summary(self) -> str:
        counts = {noun: sum(item.part == part for item in self.items) for part, noun in PARTS.items()}
        return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def build_digests(judgements: Sequence[Judgement], estate: Estate, run: Run) -> tuple[list[Digest], list[str]]:
    """The digests, with that of the unowned assets last, and notices."""
    judgements = fold_stored(judgements, estate, run.state, run.now)
    findings = _still_open([with_snoozes(judgement, estate, run) for judgement in judgements], run)
    findings += _left_open(judgements, estate, run)
    owners, notices = resolve_owners(run.catalog, (urn for each in findings for urn in each.owners), run.settings.mail)
    items = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: -finding.severity.rank):
        item = _item(finding, estate, run)
        for urn in dict.fromkeys(finding.owners):
            items[urn].append(item)
        if not finding.owners:
            items[UNOWNED].append(item)
        elif run.settings.mail.host and not any(owners[urn].addresses for urn in finding.owners):
            names = some_of([owners[urn].name for urn in finding.owners])
            items[UNOWNED].append(_item(finding, estate, run, ("Owner", f"{names}, for whom no address is known")))
    as_of = min(judgement.as_of for judgement in judgements)
    caveat = "" if estate.coverage.complete else "The census was partial, so there may be more."
    gain = _gain(run).text
    recipients = [
        *sorted(owners.values(), key=lambda owner: (owner.name.casefold(), owner.urn)),
        Owner(UNOWNED, "Unowned assets", run.settings.mail.unowned_to),
    ]
    digests = [
        Digest(each.urn, each.name, each.addresses, tuple(items[each.urn]), as_of, caveat, gain)
        for each in recipients
        if items[each.urn]
    ]
    return digests, [*notices, *([caveat] if caveat else [])]


def _still_open(judgements: Sequence[Judgement], run: Run) -> list[Finding]:
    """Without what a person has snoozed, resolved, retired or kept since the results were made."""
    findings = [
        finding
        for judgement in judgements
        for finding in judgement.findings
        if not (finding.snoozed_until and finding.snoozed_until > run.now)
    ]
    resolved, staged = _resolved(run.catalog, findings), _staged(run.records)
    tables = run.catalog.get([finding.urn for finding in findings if finding.urn], ["status", "deprecation"])

    def is_open(finding: Finding) -> bool:
        table = tables.get(finding.urn or "")
        if finding.incident_urn in resolved or (table and is_removed(table)):
            return False
        # A warning about a table that is already retired still needs its owner.
        if _part(finding) in (_INCIDENTS, _STAGED) and aspect_of(table, "deprecation").get("deprecated"):
            return False
        return _part(finding) != _STAGED or staged is None or finding.urn in staged

    return list(filter(is_open, findings))


def _left_open(judgements: Sequence[Judgement], estate: Estate, run: Run) -> list[Finding]:
    """Open incidents that the latest results do not speak of, as when their warehouse was away."""
    known = {finding.incident_urn for judgement in judgements for finding in judgement.findings}
    known |= {symptom.incident_urn for judgement in judgements for symptom in judgement.symptoms}
    ours = [urn for urn in list_own(run.catalog, "incident").whole() if urn not in known]
    latest = {judgement.detector: judgement for judgement in judgements}
    found = []
    for urn, incident in run.catalog.get(ours, [INFO]).items():
        info = aspect_of(incident, INFO)
        status, table = info.get("status", {}), estate.entities.get(next(iter(info.get("entities", ())), ""))
        detector = next((name for name in DETECTORS if urn.startswith(own_prefix("incident", name))), None)
        if status.get("state") != ACTIVE or not detector or not table or table.removed or table.deprecation:
            continue
        opened = from_millis(status.get("lastUpdated", {}).get("time"))
        if (judgement := latest.get(detector)) and _shows_recovery(judgement, table.urn, opened):
            continue
        found.append(
            Finding(
                detector,
                urn,
                Severity.CRITICAL if info.get("priority") == 0 else Severity.WARNING,
                info.get("title", ""),
                table.urn,
                facts=(("Status", "still open, and not measured again by the latest run"),),
                next_step="Read the incident in DataHub for its evidence.",
                owners=estate.owners(table.urn),
                incident_type=info["type"],
            )
        )
    quieted = with_snoozes(Judgement("", run.now, findings=tuple(found)), estate, run)
    return [finding for finding in quieted.findings if not finding.snoozed_until]


def _shows_recovery(judgement: Judgement, urn: str, opened: datetime | None) -> bool:
    """A dry run can, without closing the incident."""
    is_older = opened and judgement.started_at and judgement.started_at < opened
    return urn in judgement.judged and urn not in judgement.undecided and not is_older


def _part(finding: Finding) -> str:
    parts = {"proposal": _STAGED, "dispute": _METRICS, "problem": _INCIDENTS if finding.incident_type else _OTHERS}
    return parts[kind_of(finding)]


def _resolved(catalog: CatalogReader, findings: list[Finding]) -> set[str]:
    incidents = catalog.get([finding.incident_urn for finding in findings if finding.incident_type], [INFO])
    statuses = {urn: aspect_of(each, INFO).get("status", {}) for urn, each in incidents.items()}
    # One that we resolved is found again by a dry run, or held back by the daily limit.
    return {
        urn
        for urn, status in statuses.items()
        if status.get("state") == RESOLVED and status.get("lastUpdated", {}).get("actor") != ACTOR
    }


def _staged(records: RecordBook) -> set[str] | None:
    """None where only dry runs have been made, whose candidates are then listed."""
    return set(read_ledger(records).staged) if records.all(RECORD) else None


def _gain(run: Run) -> Gain:
    gain = gain_of(read_ledger(run.records), Decisions(run.records).standing)
    dry_run = None if run.records.all(RECORD) else SWEEP.latest(run.settings)
    return gain._replace(staged=dry_run.gain.staged, is_planned=True) if dry_run else gain


def _item(finding: Finding, estate: Estate, run: Run, *more: tuple[str, str]) -> Item:
    affected = [("Affected", some_of([estate.label(urn) for urn in finding.affected]))] if finding.affected else []
    facts = (*finding.facts, *affected, *more)
    url = datahub_url(run.settings, finding.urn)
    step = with_program(finding.next_step, program(run.settings))
    return Item(_part(finding), finding.title, finding.severity, facts, step, url)
