"""Rendering the owners' digests to files, and mailing them when asked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from custodian_dagster.alerts.digest_text import digest_body, digest_html, digest_mail
from custodian_dagster.alerts.digests import Digest, build_digests
from custodian_dagster.alerts.mail import Mailer, MailError, open_mailer
from custodian_dagster.alerts.routing import is_named
from custodian_dagster.detection.recent_decisions import as_decided
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.errors import CustodianError, SettingsError, UsageError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Judgement
from custodian_dagster.model.text import some_of
from custodian_dagster.model.times import day
from custodian_dagster.model.urns import digest as hashed
from custodian_dagster.storage.files import write_file
from custodian_dagster.storage.latest_census import load_latest
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.lock import named_lock
from custodian_dagster.storage.results import load_result

SENT, ALREADY_SENT, NO_ADDRESS, FAILED, NOT_ASKED = "sent", "already sent today", "no address", "failed", "not sent"
_SENT_KEY = "alerts/mailed"
_LOCK_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Dispatch:
    digest: Digest
    path: str
    outcome: str = NOT_ASKED
    problem: str = ""


@dataclass(frozen=True)
class Notified:
    rows: tuple[Dispatch, ...]
    notices: tuple[str, ...] = ()

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(row.problem for row in self.rows if row.problem))


def notify_owners(run: Run, assets: Sequence[str], owners: Sequence[str], *, send: bool) -> Notified:
    """`assets` are the detectors'. The latest whole result of each is used, whichever run made it."""
    if send and not run.settings.mail.host:
        raise SettingsError("No mail server is configured, so nothing was sent. Set mail.host and mail.sender.")
    digests, notices = build_digests(*_latest_results(run, assets), run)
    rows = [Dispatch(digest, _save(digest, run)) for digest in _chosen(digests, owners)]
    return Notified(tuple(_send(rows, run) if send else rows), tuple(notices))


def _latest_results(run: Run, assets: Sequence[str]) -> tuple[list[Judgement], Estate]:
    results = Results(run.settings.storage_url)
    kinds = {detector.asset: detector.result for detector in all_detectors().values()}
    census = load_latest(results)
    judgements = [load_result(path, kinds.get(asset)).judgement for asset in assets if (path := results.latest(asset))]
    if not (census and judgements):
        raise CustodianError(
            "There are no whole results to make digests of. Run `custodian run` first, with no scope flags."
        )
    return [as_decided(judgement, run.state) for judgement in judgements], census


def _chosen(digests: list[Digest], names: Sequence[str]) -> list[Digest]:
    def fits(digest: Digest, name: str) -> bool:
        return is_named(digest.owner, [name]) or digest.name.casefold() == name.casefold()

    for name in names:
        if not any(fits(digest, name) for digest in digests):
            others = some_of([digest.name for digest in digests], 10) or "nobody"
            raise UsageError(f"There is no digest for {name!r}. There is one for: {others}.")
    return [digest for digest in digests if not names or any(fits(digest, name) for name in names)]


def _save(digest: Digest, run: Run) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", digest.name.lower()).strip("-")[:40] or "owner"
    path = run.settings.home / "digests" / day(run.now) / f"{name}-{hashed(digest.owner)[:6]}.html"
    write_file(path, digest_html(digest).encode("utf-8", "replace"))
    return str(path)


def _send(rows: list[Dispatch], run: Run) -> list[Dispatch]:
    """An address gets the same digest once a day, so a send that broke off can simply be repeated."""
    with named_lock(run.settings, "mail", _LOCK_SECONDS):
        sent = set((run.state.read(_SENT_KEY, dict[str, list[str]]) or {}).get(day(run.now), ()))
        done = [replace(row, outcome=ALREADY_SENT if row.digest.addresses else NO_ADDRESS) for row in rows]
        due = [place for place, row in enumerate(rows) if _unsent(row.digest, sent)]
        try:
            if due:
                with open_mailer(run.settings.mail) as mailer:
                    while due:
                        done[due[0]] = _send_one(mailer, rows[due[0]], sent, run)
                        due.pop(0)
        except MailError as error:
            for place in due:
                done[place] = replace(rows[place], outcome=FAILED, problem=str(error))
    return done


def _unsent(digest: Digest, sent: set[str]) -> dict[str, str]:
    """By address, the mark that says it has had this digest."""
    content = hashed(digest.owner, digest_body(digest))
    return {address: mark for address in digest.addresses if (mark := hashed(address, content)) not in sent}


def _send_one(mailer: Mailer, row: Dispatch, sent: set[str], run: Run) -> Dispatch:
    marks = _unsent(row.digest, sent)
    refused = mailer.send(digest_mail(row.digest, run.settings.mail.sender or "", run.now), list(marks))
    sent.update(mark for address, mark in marks.items() if address not in refused)
    run.state.write(_SENT_KEY, {day(run.now): sorted(sent)})
    if not refused:
        return replace(row, outcome=SENT)
    reasons = some_of([f"{address} ({reason})" for address, reason in refused.items()])
    problem = f"The digest of {row.digest.name} was refused for {reasons}. Correct it in DataHub or mail.addresses."
    return replace(row, outcome=FAILED, problem=problem)
