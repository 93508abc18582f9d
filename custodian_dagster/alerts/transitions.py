"""What a run changed: the causes that are new, and those that are over. One that lasts is no news."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

from custodian_dagster.alerts.ledger import Alert, Cause, Ledger
from custodian_dagster.alerts.outcome import CheckOutcome, RunOutcome
from custodian_dagster.alerts.routing import Router
from custodian_dagster.model.closings import NO_LONGER_FOUND, TABLE_RETIRED, Closing, Ending, deletion_of
from custodian_dagster.model.estate import COLLAPSED
from custodian_dagster.model.findings import Finding, Judgement, Severity
from custodian_dagster.model.labels import own_prefix, own_urn
from custodian_dagster.model.text import capitalized, moment, sentences, some_of
from custodian_dagster.model.times import is_ahead
from custodian_dagster.model.writes import IncidentState
from custodian_dagster.settings.slack import SlackSettings
from custodian_dagster.status.answers import Status
from custodian_dagster.writeback.incidents import RESOLVED

_CENSUS_CHECK, _READBACK_CHECK = "census_complete", "readback_verified"
_COLLAPSE_WORDS = (
    COLLAPSED,
    "Mend the ingestion, or run `custodian accept --census` if that is intended. Until then, nothing is staged or "
    "approved, and nothing closes because it is absent.",
)
_CHECK_WORDS = {
    _CENSUS_CHECK: (
        "The census of the catalogue is partial",
        "Run `custodian health`. Until the census is whole, nothing is staged and there is no all-clear.",
    ),
    _READBACK_CHECK: (
        "Writes to the catalogue were not found when read back",
        "Run `custodian health` to check the account's privileges. The next run writes them again.",
    ),
}


def note_run(ledger: Ledger, run: RunOutcome, slack: SlackSettings) -> None:
    """Updates the ledger's causes, and puts the news in its outbox."""
    transitions = _Transitions(ledger, run, slack)
    current = [judgement for judgement in run.findings.judgements if transitions.is_current(judgement)]
    transitions.follow_failures()
    for judgement in current:
        transitions.follow_findings(judgement)
    by_detector = {judgement.detector: judgement for judgement in current}
    # The census goes first, since a partial one fails every detector's check.
    for check in sorted(run.checks, key=lambda check: check.name != _CENSUS_CHECK):
        if check.detector is None or check.detector in by_detector:
            transitions.follow_check(check, by_detector.get(check.detector or ""))
    ledger.queue(_with_statuses(transitions.alerts, run))


def _with_statuses(alerts: list[Alert], run: RunOutcome) -> list[Alert]:
    """The end of one problem is no all-clear for its table, so an end also says why not."""
    verdicts = run.verdicts(alert.urn for alert in alerts if alert.urn)

    def told(alert: Alert) -> Alert:
        if (verdict := verdicts.get(alert.urn or "")) is None:
            return alert
        why = f". {verdict.reason}" if alert.resolved and verdict.status is not Status.OK else ""
        return replace(alert, facts=(("Table status", f"{verdict.status}{why}"), *alert.facts))

    return list(map(told, alerts))


def note_overdue(ledger: Ledger, missed: datetime | None, last_success: datetime | None, now: datetime) -> None:
    """`missed` is the scheduled time that has had no successful run for too long, if there is one."""
    key, last = "overdue", moment(last_success) if last_success else "none on record"
    if missed and key not in ledger.causes:
        cause = ledger.causes[key] = Cause("The daily run is overdue", now)
        facts = (("Was due", moment(missed)), ("Last success", last))
        step = "Check that the schedule is on and look at its last run, or start one with `custodian run`."
        ledger.queue([Alert(key, cause.title, Severity.CRITICAL, now, facts=facts, next_step=step)])
    elif last_success and not missed and key in ledger.causes:
        ledger.queue([_end(key, ledger.causes.pop(key), _recovery(f"A daily run succeeded at {last}."), now)])


def _recovery(reason: str) -> Closing:
    return Closing(Ending.RECOVERED, reason)


def _end(key: str, cause: Cause, closing: Closing, time: datetime, run_id: str | None = None) -> Alert:
    return Alert(
        key,
        cause.title,
        Severity.INFO,
        time,
        resolved=True,
        ending=closing.kind,
        text=capitalized(closing.reason),
        facts=(("Since", moment(cause.since)),),
        urn=cause.urn,
        run_id=run_id,
        destination=cause.destination,
    )


def _is_back(known: Cause, finding: Finding, incident: IncidentState | None, time: datetime) -> bool:
    """Whether a cause that was told is news again, although no run was heard to find it gone."""
    if known.dismissed:
        return incident is not None or known.dismissed != finding.evidence_key
    if incident and incident.occurrence and known.occurrence is not None and incident.occurrence > known.occurrence:
        return True
    # What was told under a wrong clock may have been false then.
    return is_ahead(known.since, max(datetime.now(UTC), time))


class _Transitions:
    def __init__(self, ledger: Ledger, run: RunOutcome, slack: SlackSettings) -> None:
        self._ledger = ledger
        self._causes = ledger.causes
        self._run = run
        self._least = Severity(slack.min_severity)
        self._census = cache(run.census)
        self._router = Router(slack, self._census)
        self._incidents = {incident.urn: incident for incident in run.incidents}
        self._followed = set(ledger.newest)
        self.alerts: list[Alert] = []

    def is_current(self, judgement: Judgement) -> bool:
        times = {
            f"{judgement.detector} as of": judgement.as_of,
            f"{judgement.detector} begun": judgement.started_at or self._run.started_at,
        }
        if any(self._ledger.is_outdated(subject, time) for subject, time in times.items()):
            return False
        self._ledger.newest.update(times)
        return True

    def follow_failures(self) -> None:
        """By step and not by job, so that one outage is one alert however many jobs it fails."""
        run, job_key = self._run, f"job {self._run.job}"
        for failure in run.failures:
            key = f"step {failure.step}" if failure.step else job_key
            if self._ledger.is_newest(key, run.started_at) and key not in self._causes:
                title = f"A run of {run.job} failed" + (f" at {failure.step}" if failure.step else "")
                step = "Mend the cause and run again. Until this recovers, further failures like it stay quiet."
                self._raise(key, Cause(title, run.started_at), Severity.CRITICAL, (("Why", failure.reason),), step)
        recoveries = {f"step {step}": f"The step {step} has succeeded." for step in sorted(run.succeeded_steps)}
        if run.succeeded:
            recoveries[job_key] = "A later run has succeeded."
        for key, reason in recoveries.items():
            if self._ledger.is_newest(key, run.started_at):
                self._close(key, _recovery(reason), run.started_at)

    def follow_findings(self, judgement: Judgement) -> None:
        prefix = f"finding {judgement.detector} "
        found = {f"finding {each.detector} {each.cause}": each for each in judgement.findings}
        for key, finding in found.items():
            self._follow_finding(key, finding, judgement.as_of)
        for key, cause in list(self._causes.items()):
            is_missing = cause.detector == judgement.detector and key not in found
            if is_missing and (closing := self._why_over(key.removeprefix(prefix), cause, judgement)):
                self._close(key, closing, judgement.as_of)
        if self._run.wrote and f"{judgement.detector} as of" not in self._followed:
            self._tell_forgotten_ends(judgement)

    def _tell_forgotten_ends(self, judgement: Judgement) -> None:
        """After the ledger is lost, an incident that closes is the only sign that people wait for an end."""
        joined = {each.incident_urn for found in self._run.findings.rows for each in found.symptoms}
        for urn, incident in self._incidents.items():
            is_its_own = urn.startswith(own_prefix("incident", judgement.detector)) and urn not in joined
            if is_its_own and incident.was_open and incident.closing and self._least is not Severity.CRITICAL:
                owners = estate.owners(incident.entity) if (estate := self._census()) else ()
                finding = Finding(judgement.detector, urn, Severity.WARNING, "", incident.entity, owners=owners)
                cause = Cause(incident.title, judgement.as_of, self._router.destination(finding), urn=incident.entity)
                alert = _end(f"incident {urn}", cause, incident.closing, judgement.as_of, self._run.run_id)
                self.alerts.append(replace(alert, facts=()))

    def _follow_finding(self, key: str, finding: Finding, time: datetime) -> None:
        known = self._causes.get(key)
        if finding.snoozed_until or finding.severity.rank < self._least.rank:
            return
        cause = Cause(
            finding.title, time, detector=finding.detector, urn=finding.urn, is_incident=bool(finding.incident_type)
        )
        known = self._take_over_symptoms(key, finding, cause) or known
        incident = self._incidents.get(finding.incident_urn) if finding.incident_type else None
        occurrence = incident.occurrence if incident else None
        if incident and incident.closing:
            self._close(key, incident.closing, time)
        elif incident and incident.state == RESOLVED and not incident.held_back:
            self._causes[key] = replace(known or replace(cause, announced=False), dismissed=finding.evidence_key)
        elif known and not _is_back(known, finding, incident, time):
            self._causes[key] = replace(known, occurrence=known.occurrence if occurrence is None else occurrence)
        else:
            cause = replace(cause, destination=self._router.destination(finding), occurrence=occurrence)
            text = f"Drafted by a model: {finding.narrative}" if finding.narrative else ""
            self._raise(key, cause, finding.severity, self._facts(finding), finding.next_step, text)

    def _take_over_symptoms(self, key: str, finding: Finding, cause: Cause) -> Cause | None:
        """A cause that is found after its symptom is no news where that was told. Its recovery will name both.

        Anywhere else, the symptom's own alert ends by saying which incident it joined.
        """
        heard = []
        for symptom in (f"finding {each.detector} {each.cause}" for each in finding.symptoms):
            if not (told := self._causes.get(symptom)):
                continue
            if not (told.is_incident and told.announced) or told.dismissed:
                del self._causes[symptom]
            elif key not in self._causes and told.destination == self._router.destination(finding):
                heard.append(self._causes.pop(symptom))
            else:
                self._close(symptom, Closing(Ending.JOINED, f"it is a symptom of “{finding.title}”."), cause.since)
        if not heard:
            return None
        title = f"{cause.title} (first told as: {some_of([each.title for each in heard], 3)})"
        since = min(each.since for each in heard)
        self._causes[key] = replace(cause, title=title, since=since, destination=heard[0].destination)
        return self._causes[key]

    def _facts(self, finding: Finding) -> tuple[tuple[str, str], ...]:
        name = self._run.findings.name
        added = {
            "Root": name(finding.urn) if finding.urn and finding.affected else "",
            "Affected": some_of([name(urn) for urn in finding.affected], 8),
            "Owner": some_of([name(urn) for urn in finding.owners]) or ("none on record" if finding.urn else ""),
        }
        given = dict(finding.facts)
        return (*finding.facts, *((label, text) for label, text in added.items() if text and label not in given))

    def _why_over(self, name: str, cause: Cause, judgement: Judgement) -> Closing | None:
        """Why a cause that this judgement lacks has ended. None if the run only did not look."""
        if cause.urn is None:
            is_partial = any(check.name == _CENSUS_CHECK and not check.passed for check in self._run.checks)
            return None if self._run.scoped or is_partial else judgement.closings.get(name, NO_LONGER_FOUND)
        # A detector that has stopped watching a table cannot tell why.
        incident = self._incidents.get(own_urn("incident", judgement.detector, name))
        if incident and incident.closing == TABLE_RETIRED:
            return TABLE_RETIRED
        if closing := judgement.closing(cause.urn, name):
            return closing
        if (estate := self._census()) is None:
            return None
        if (entity := estate.entities.get(cause.urn)) is None or entity.removed:
            return deletion_of(cause.urn) if estate.coverage.complete else None
        # Other findings can be about a retired table, such as one that is still being read.
        return TABLE_RETIRED if entity.deprecation and cause.is_incident else None

    def follow_check(self, check: CheckOutcome, judgement: Judgement | None) -> None:
        key, run = f"check {check.asset} {check.name}", self._run
        detectors = tuple(each.detector for each in run.findings.judgements)
        is_readback = check.name == _READBACK_CHECK
        if check.passed:
            # A run that tried none of the failed writes, or looked at only some tables, proves nothing.
            needs = self._causes[key].needs if key in self._causes else ()
            is_proof = not (run.scoped and (judgement or is_readback)) and (run.wrote or not is_readback)
            if is_proof and set(needs) <= set(detectors) and self._ledger.is_newest(key, run.started_at):
                self._close(key, self._why_passing(key, check), run.started_at)
        elif self._ledger.is_newest(key, run.started_at) and key not in self._causes:
            if check.severity.rank < self._least.rank or (judgement and self._is_explained(judgement)):
                return
            title, step = _CHECK_WORDS.get(check.name, (f"The check {check.name} failed", ""))
            failures = list(check.failures)
            if check.name == _CENSUS_CHECK and any(line.startswith(COLLAPSED) for line in failures):
                title, step = _COLLAPSE_WORDS
                failures = [line for line in failures if not line.startswith(COLLAPSED)]
            facts = (("Check", f"{check.name} on {check.asset}"), ("Failed", sentences(failures)))
            cause = Cause(title, run.started_at, needs=detectors if is_readback else ())
            self._raise(key, cause, check.severity, facts, step)

    def _why_passing(self, key: str, check: CheckOutcome) -> Closing:
        estate = self._census() if check.name == _CENSUS_CHECK and key in self._causes else None
        if estate and (accepted := estate.coverage.accepted) and accepted.at > self._causes[key].since:
            return Closing(Ending.ACCEPTED, f"{accepted.by} accepted the smaller catalogue.")
        return _recovery(f"The check {check.name} passes again.")

    def _is_explained(self, judgement: Judgement) -> bool:
        """Whether a detector's failed check only repeats its findings, or a partial census."""
        is_found = judgement.symptoms or any(finding.severity is not Severity.INFO for finding in judgement.findings)
        return bool(is_found) or any(
            cause.detector == judgement.detector or key.endswith(f" {_CENSUS_CHECK}")
            for key, cause in self._causes.items()
        )

    def _raise(
        self, key: str, cause: Cause, severity: Severity, facts: tuple[tuple[str, str], ...], step: str, text: str = ""
    ) -> None:
        self._causes[key] = cause
        alert = Alert(key, cause.title, severity, cause.since, text=text, facts=facts, next_step=step)
        self.alerts.append(replace(alert, urn=cause.urn, run_id=self._run.run_id, destination=cause.destination))

    def _close(self, key: str, closing: Closing, time: datetime) -> None:
        if (cause := self._causes.pop(key, None)) and cause.announced:
            self.alerts.append(_end(key, cause, closing, time, self._run.run_id))
