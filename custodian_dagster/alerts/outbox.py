"""Sending what waits. An alert leaves the outbox only once Slack has taken it."""

import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from custodian_dagster.alerts.ledger import FALLBACK, Alert, Ledger, save_ledger
from custodian_dagster.alerts.slack import NotPosted, Slack, Trouble
from custodian_dagster.alerts.slack_messages import Message, alert_message, digest_message, without_blocks
from custodian_dagster.model.text import counted, moment
from custodian_dagster.settings import Settings

PACE_SECONDS = 1.0
"""Slack takes one message a second in each channel."""
# Slack asks for seconds or minutes. A pause that ends later than this was timed by a wrong clock.
_LONGEST_PAUSE = timedelta(days=1)


@dataclass
class Delivery:
    messages: int = 0
    problems: list[str] = field(default_factory=list)


def deliver(ledger: Ledger, settings: Settings, slack: Slack, seconds: float) -> Delivery:
    """Begins no request, and no wait that would end, more than `seconds` from now."""
    courier = _Courier(ledger, settings, slack, time.monotonic() + seconds)
    # The fallback goes last, since it also takes what a route refuses.
    for destination in [*sorted({alert.destination for alert in ledger.outbox} - {FALLBACK}), FALLBACK]:
        courier.send_all(destination)
    return courier.delivery


class _Courier:
    def __init__(self, ledger: Ledger, settings: Settings, slack: Slack, deadline: float) -> None:
        self._ledger = ledger
        self._settings = settings
        self._slack = slack
        self._deadline = deadline
        self.delivery = Delivery()

    def send_all(self, destination: str) -> None:
        waiting = self._waiting(destination)
        is_backlog = len(waiting) > self._settings.slack.digest_over
        try:
            for number, alerts in enumerate([waiting] if is_backlog else [[alert] for alert in waiting]):
                time.sleep(PACE_SECONDS if number else 0)
                message = (
                    digest_message(alerts, self._settings) if is_backlog else alert_message(alerts[0], self._settings)
                )
                self._send(destination, message)
                self.delivery.messages += 1
                sent = set(alerts)
                self._ledger.outbox = [alert for alert in self._ledger.outbox if alert not in sent]
                save_ledger(self._settings, self._ledger)
        except NotPosted as error:
            self._put_back(destination, error)
            save_ledger(self._settings, self._ledger)

    def _waiting(self, destination: str) -> list[Alert]:
        return [alert for alert in self._ledger.outbox if alert.destination == destination]

    def _send(self, destination: str, message: Message) -> None:
        while True:
            self._wait_out_pause(destination)
            try:
                self._slack.post(destination, message)
                return
            except NotPosted as error:
                if error.trouble is Trouble.RATE_LIMITED:
                    pause = timedelta(seconds=max(error.pause_seconds, PACE_SECONDS))
                    self._ledger.held_until[destination] = datetime.now(UTC) + pause
                elif error.trouble is Trouble.BAD_BLOCKS and "blocks" in message:
                    message = without_blocks(message)
                else:
                    raise

    def _wait_out_pause(self, destination: str) -> None:
        until = self._ledger.held_until.get(destination)
        pause = max((until - datetime.now(UTC)).total_seconds(), 0) if until else 0
        if pause > _LONGEST_PAUSE.total_seconds():
            pause = 0
        if time.monotonic() + pause > self._deadline:
            reason = f"Slack asked for a pause until {moment(until)}" if until and pause else "Sending took too long"
            raise NotPosted(Trouble.RATE_LIMITED, reason)
        time.sleep(pause)
        self._ledger.held_until.pop(destination, None)

    def _put_back(self, destination: str, error: NotPosted) -> None:
        count = counted(len(self._waiting(destination)), "alert")
        if error.trouble is Trouble.REFUSED and destination != FALLBACK:
            note = ("Not delivered to", f"{destination}: {error}.")
            self._ledger.outbox = [
                replace(alert, destination=FALLBACK, facts=(*alert.facts, note))
                if alert.destination == destination
                else alert
                for alert in self._ledger.outbox
            ]
            self.delivery.problems.append(f"{count} for {destination} went to the fallback instead. {error}.")
        else:
            where = "" if destination == FALLBACK else f" for {destination}"
            self.delivery.problems.append(f"{count}{where} could not be sent, and will be sent later. {error}.")
