import random

import pytest

from custodian_dagster.detectors.sweep.rules.lessons import learn
from custodian_dagster.detectors.sweep.settings import SweepSettings, Weights
from custodian_dagster.model.retirement import Choice, Decision
from tests.support.aspects import NOW, PERSON

POLICY = SweepSettings()


def decided(approved, rejected, *signals):
    signals = ("no_downstream", *signals)
    score = round(sum(getattr(POLICY.weights, name) for name in signals), 4)
    choices = [Choice.APPROVED] * approved + [Choice.REJECTED] * rejected
    return [Decision(each, ("t",), PERSON, NOW, score=score, signals=dict.fromkeys(signals, True)) for each in choices]


def suggested(lessons):
    return {key: value for each in lessons.suggestions for key, value in each.settings.items()}


def test_shares_by_score_band_and_signal():
    lessons = learn(
        decided(1, 3, "no_owner", "no_queries") + decided(2, 0, *list(Weights.model_fields)[1:]), POLICY, 20
    )
    assert [(each.label, each.text) for each in lessons.by_score] == [
        ("0.70 to 0.79", "1 of 4 (25%)"),
        ("0.90 to 1.00", "2 of 2 (100%)"),
    ]
    by_signal = {each.label: (each.approved, each.decided) for each in lessons.by_signal}
    assert (by_signal["with stale"], by_signal["without stale"]) == ((2, 2), (1, 4))
    assert (lessons.suggestions, lessons.wanting) == ((), 14)


def test_low_scores_that_people_turn_down_suggest_a_higher_threshold():
    answers = decided(1, 9, "no_owner", "no_queries") + decided(10, 1, "no_owner", "no_description", "no_queries")
    assert suggested(learn(answers, POLICY, 20))["sweep.threshold"] == 0.9
    assert learn(answers, POLICY, 30).suggestions == ()
    assert "sweep.threshold" not in suggested(learn(answers, SweepSettings(threshold=0.9), 20))


def test_tables_without_usage_move_their_own_threshold():
    answers = decided(0, 10, "no_owner", "no_description") + decided(10, 0, "no_owner", "no_description", "stale")
    assert suggested(learn(answers, POLICY, 20)) == {"sweep.threshold_without_usage": 0.9}


def test_suggested_weights_follow_the_telling_signal_and_are_valid_settings():
    answers = decided(2, 10, "no_owner", "no_description") + decided(11, 1, "no_owner", "no_queries")
    weights = suggested(learn(answers, POLICY, 20))
    assert weights == {"sweep.weights.no_description": 0.1, "sweep.weights.no_queries": 0.15}
    assert Weights(**{key.rpartition(".")[2]: value for key, value in weights.items()}).no_queries == 0.15


@pytest.mark.parametrize("approval_rate", [0.5, 0.9])
def test_answers_that_ignore_the_evidence_rarely_suggest_anything(approval_rate):
    rng, noisy = random.Random(7), 0
    for _ in range(100):
        answers = []
        for _ in range(60):
            yes = rng.random() < approval_rate
            answers += decided(
                yes, not yes, "no_owner", *rng.sample(["no_description", "stale", "no_queries"], rng.randint(1, 3))
            )
        noisy += bool(learn(answers, POLICY, 20).suggestions)
    assert noisy <= 5
