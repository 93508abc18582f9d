"""From finished runs to Slack. The command line and the alert sensor both come through here."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import dagster as dg

from custodian_dagster.alerts.ledger import Ledger, open_ledger, save_ledger
from custodian_dagster.model.errors import CustodianError
from custodian_dagster.settings import Settings

if TYPE_CHECKING:
    from slack_sdk import WebClient

    from custodian_dagster.alerts.outbox import Delivery

NO_CHANNEL = "SLACK_BOT_TOKEN is set but no channel is, so no alert is sent. Set SLACK_CHANNEL or slack.channel."
_LOCK_SECONDS = 60
_SENDING_SECONDS = 45


def alert_for_run(settings: Settings, instance: dg.DagsterInstance, run_id: str) -> list[str]:
    """Sends the run's news, and whatever still waits from before. Gives notices on what could not be sent."""
    if not settings.slack.is_on:
        return [NO_CHANNEL] if settings.slack.bot_token else []
    try:
        with open_ledger(settings, _LOCK_SECONDS) as ledger:
            if record := instance.get_run_record_by_id(run_id):
                note_finished_run(settings, instance, ledger, record, lambda key: True)
            return send_waiting(settings, ledger, _SENDING_SECONDS).problems
    except CustodianError as error:
        return [f"No alert was sent. {error}"]


def note_finished_run(
    settings: Settings,
    instance: dg.DagsterInstance,
    ledger: Ledger,
    record: dg.RunRecord,
    owns: Callable[[dg.AssetKey], bool],
) -> None:
    """Saves the run's news before any is sent, so that a crash loses none."""
    from custodian_dagster.alerts.transitions import note_run
    from custodian_dagster.defs.run_outcomes import read_outcome

    if record.dagster_run.run_id in ledger.runs:
        return
    if outcome := read_outcome(settings, instance, record, owns):
        note_run(ledger, outcome, settings.slack)
        ledger.note_run(outcome.run_id)
        save_ledger(settings, ledger)


def send_waiting(settings: Settings, ledger: Ledger, seconds: float) -> "Delivery":
    from custodian_dagster.alerts.outbox import deliver
    from custodian_dagster.alerts.slack import Slack

    return deliver(ledger, settings, Slack(settings.slack, _bot_client), seconds)


def _bot_client(token: str) -> "WebClient":
    """The resource is not one of the definitions, where the UI would show its token."""
    from dagster_slack import SlackResource

    return SlackResource(token=token).get_client()
