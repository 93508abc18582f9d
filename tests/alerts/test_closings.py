"""Each end says which kind it is, in the incident and in Slack."""

from dataclasses import replace

import pytest

from custodian_dagster.alerts.ledger import Ledger
from custodian_dagster.alerts.outcome import RunOutcome
from custodian_dagster.alerts.slack_messages import alert_message, digest_message
from custodian_dagster.alerts.transitions import note_run
from custodian_dagster.model.closings import Closing, Ending
from custodian_dagster.model.findings import Finding, Findings, Judgement, Severity
from custodian_dagster.settings.slack import SlackSettings
from tests.support.aspects import NOW, table, urn

T = urn("shop.t")
STALE = Finding("freshness", "its cause", Severity.WARNING, "t is stale", T, incident_type="FRESHNESS")
OPEN, OVER = (Judgement("freshness", NOW, frozenset({T}), findings) for findings in ((STALE,), ()))


def told(*judgements):
    ledger = Ledger()
    for each in judgements:
        note_run(ledger, RunOutcome("r", "daily", NOW, Findings((each,), NOW)), SlackSettings())
    return ledger.outbox[1:]


@pytest.mark.parametrize(
    ("fields", "headline"),
    [
        ({"closings": {T: Closing(Ending.RECOVERED, "why.")}}, "Resolved"),
        ({"closings": {T: Closing(Ending.ACCEPTED, "why.")}}, "Accepted"),
        ({"closings": {T: Closing(Ending.RULE_REMOVED, "why.")}}, "Rule removed"),
        ({"closings": {T: Closing(Ending.DELETED, "why.")}}, "Table deleted"),
        ({"closings": {T: Closing(Ending.RETIRED, "why.")}}, "Table retired"),
        (
            {"closings": {T: Closing(Ending.RECOVERED, "no."), "its cause": Closing(Ending.JOINED, "why.")}},
            "Joined another incident",
        ),
        ({"default_closing": Closing(Ending.OTHER, "why.")}, "Closed"),
        ({"closing_reasons": {T: "why."}}, "Closed"),
    ],
)
def test_only_a_recovery_is_called_resolved(site, fields, headline):
    over = replace(OVER, **fields)
    (alert,) = told(OPEN, over)
    assert (alert_message(alert, site.settings)["text"], alert.text) == (f"{headline}: t is stale", "Why.")
    word = "Resolved" if headline == "Resolved" else "Closed"
    assert digest_message([alert], site.settings)["text"] == f"Custodian: 1 {word.lower()}"

    site.add(table(T))
    for judgement in (OPEN, over):
        site.detect(lambda estate, run, judgement=judgement: judgement)
    status = site.incidents()[STALE.incident_urn]["status"]
    assert (status["state"], status["message"]) == ("RESOLVED", f"{word} by Custodian: why.")
    assert site.detect(lambda estate, run: OPEN)[1].incidents[0].is_new


def test_a_finding_on_no_table_is_a_recovery_only_where_its_detector_says_so():
    outage = replace(OPEN, findings=(replace(STALE, urn=None),))
    answered = replace(OVER, closings={"its cause": Closing(Ending.RECOVERED, "it answers.")})
    assert [told(outage, each)[0].ending for each in (OVER, answered)] == [Ending.OTHER, Ending.RECOVERED]


def test_the_reasons_of_closings_can_be_read_as_text():
    assert replace(OVER, closings={T: Closing(Ending.JOINED, "why.")}).closing_reasons == {T: "why."}


def test_runs_and_queries_are_never_among_the_affected():
    board, model = "urn:li:dashboard:(looker,sales)", "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)"
    affected = ("urn:li:dataProcessInstance:9f2c", T, "urn:li:query:1", board, model)
    assert replace(STALE, affected=affected).affected == (T, board, model)
