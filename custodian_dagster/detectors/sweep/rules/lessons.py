"""What people's decisions say about the deadness score. It only ever suggests."""

from collections.abc import Iterable, Iterator, Sequence
from math import exp, lgamma
from typing import NamedTuple

from custodian_dagster.detectors.sweep.settings import SweepSettings
from custodian_dagster.model.retirement import Choice, Decision, Lessons, Share, Suggestion

# Several cuts and signals are tried on the same decisions, so each must pass a strict test.
_SIGNIFICANCE = 0.01
_SMALLEST_GROUP = 5
_WEIGHT_STEP = 0.05


class _Answer(NamedTuple):
    approved: bool
    score: float
    signals: frozenset[str]


def learn(standing: Iterable[Decision], policy: SweepSettings, enough: int) -> Lessons:
    answers = [
        _Answer(each.choice is Choice.APPROVED, each.score, frozenset(name for name, on in each.signals.items() if on))
        for each in standing
        if each.score is not None and each.choice is not Choice.WITHDRAWN
    ]
    weights: dict[str, float] = policy.weights.model_dump()
    by_score = [
        _share(f"{band / 10:.2f} to {0.09 + band / 10 if band < 9 else 1:.2f}", inside)
        for band in range(10)
        if (inside := [each for each in answers if min(int(round(each.score * 10, 6)), 9) == band])
    ]
    splits = {name: _split(answers, name) for name in weights}
    wanting = max(0, enough - len(answers))
    return Lessons(
        approved=sum(each.approved for each in answers),
        decided=len(answers),
        by_score=tuple(by_score),
        by_signal=tuple(share for pair in splits.values() for share in pair if share.decided),
        suggestions=() if wanting else (*_thresholds(answers, policy), *_reweighting(splits, weights)),
        wanting=wanting,
    )


def _share(label: str, answers: Sequence[_Answer]) -> Share:
    return Share(label, sum(each.approved for each in answers), len(answers))


def _split(answers: Sequence[_Answer], signal: str) -> tuple[Share, Share]:
    return (
        _share(f"with {signal}", [each for each in answers if signal in each.signals]),
        _share(f"without {signal}", [each for each in answers if signal not in each.signals]),
    )


def _thresholds(answers: Sequence[_Answer], policy: SweepSettings) -> Iterator[Suggestion]:
    """Only ever higher: nobody is asked about the tables under a threshold, so nothing is known of them."""
    # A table that is stale and measured as unread is proposed whatever the threshold.
    movable = [each for each in answers if not {"stale", "no_queries"} <= each.signals]
    for key, current, has_usage in (
        ("sweep.threshold", policy.threshold, True),
        ("sweep.threshold_without_usage", policy.threshold_without_usage, False),
    ):
        group = [each for each in movable if ("no_queries" in each.signals) == has_usage and each.score >= current]
        cuts = []
        for cut in sorted({each.score for each in group}):
            under = _share("", [each for each in group if each.score < cut])
            over = _share("", [each for each in group if each.score >= cut])
            if _rate(under) < 0.5 < _rate(over) and _is_higher(over, under):
                cuts.append((under.approved + over.decided - over.approved, cut, under, over))
        if cuts:
            _, cut, under, over = min(cuts, key=lambda each: each[:2])
            yield Suggestion({key: cut}, f"People approved {under.text} under that score, and {over.text} from it up.")


def _reweighting(splits: dict[str, tuple[Share, Share]], weights: dict[str, float]) -> Iterator[Suggestion]:
    """One step from the signal that tells least to the one that tells most, so that the weights keep their sum."""
    lifts = {
        name: _rate(present) - _rate(absent)
        for name, (present, absent) in splits.items()
        if min(present.decided, absent.decided) >= _SMALLEST_GROUP
    }
    if not lifts:
        return
    best, worst = max(lifts, key=lifts.__getitem__), min(lifts, key=lifts.__getitem__)
    rises, misleads = _is_higher(*splits[best]), _is_higher(*reversed(splits[worst]))
    gives = weights[worst] > 0 and (misleads or (rises and not _is_higher(*splits[worst])))
    changes = {worst: -min(_WEIGHT_STEP, weights[worst])} if gives else {}
    room = round(min(_WEIGHT_STEP, 1 - sum(weights.values()) - sum(changes.values())), 6)
    if rises and room > 0:
        changes[best] = room
    if changes:
        shares = (f"{share.text} {share.label}" for name in changes for share in splits[name])
        yield Suggestion(
            {f"sweep.weights.{name}": round(weights[name] + change, 4) for name, change in changes.items()},
            f"People approved {', '.join(shares)}.",
        )


def _rate(share: Share) -> float:
    return share.approved / share.decided if share.decided else 0.5


def _is_higher(first: Share, second: Share) -> bool:
    """Fisher's exact test, one-sided. Written out so that a sweep need not load scipy."""
    if min(first.decided, second.decided) < _SMALLEST_GROUP:
        return False
    approved = first.approved + second.approved
    ways = _log_choose(first.decided + second.decided, approved)
    chance = sum(
        exp(_log_choose(first.decided, count) + _log_choose(second.decided, approved - count) - ways)
        for count in range(first.approved, min(first.decided, approved) + 1)
    )
    return chance < _SIGNIFICANCE


def _log_choose(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)
