"""Whether a divergence between undeclared columns is a conflict.

Most are not: two models may share a word, or differ only by their grain. So a conflict needs two published columns that
claim one number, and a difference in the rule itself that nothing in their names or breakdown accounts for.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

from custodian_dagster.metrics.discovery.causes import Causes
from custodian_dagster.metrics.discovery.claims import Claim
from custodian_dagster.metrics.discovery.families import Families
from custodian_dagster.metrics.discovery.members import Member, agrees
from custodian_dagster.metrics.discovery.names import marks_a_variant, mentioned, words
from custodian_dagster.metrics.discovery.subjects import table_words
from custodian_dagster.metrics.disputes import is_housekeeping
from custodian_dagster.metrics.doubts import Doubt, Weighed
from custodian_dagster.metrics.engine import Comparison, Difference, Kind, Verdict
from custodian_dagster.metrics.sources.library import Library

_MOST_CAUSES, _MOST_DIFFERENCES, _MOST_UNKNOWNS = 3, 8, 8
_MOST_PAIRS, _MOST_CONFIRMED = 100, 3
_STATES = frozenset({"open", "active", "outstanding", "pending", "unresolved", "backlog"})
_PERIODS = frozenset({"day", "week", "month", "quarter", "year", "daily", "weekly", "monthly", "quarterly", "yearly"})
_SHARES = frozenset({"rate", "ratio", "percent", "share"})
_NO_CUT = _PERIODS | _SHARES | {"per"}
_LITERAL = re.compile(r"'[^']*'|\d+")


def weigh(library: Library, families: Families, members: Sequence[Member]) -> tuple[Member, ...]:
    """Readers may meet a definition only in a copy, so each side speaks through the column that claims most."""
    claims = {member.ref: Claim(library, families, member.ref) for member in members}
    agreeing = [claims[member.ref] for member in members if _stands_in_for_the_canonical(member, claims[member.ref])]

    def is_confirmed(ours: Claim, theirs: Claim) -> bool:
        """A copy may have been through steps that undo the difference, or account for it."""
        direct = library.compare(ours.ref, theirs.ref)
        return direct.verdict is Verdict.UNKNOWN or _Pair(ours, theirs, direct).weighed().doubt is None

    def weighed(member: Member) -> Weighed | None:
        if member.copy_of or member.comparison.verdict is not Verdict.DIVERGENT:
            return None
        own = [claims[each.ref] for each in members if member.ref in (each.ref, each.copy_of)]
        others = [claim for claim in agreeing if claim not in own]
        published = product(*([claim for claim in side if claim.is_published] for side in (others, own)))
        pairs = islice(((a, b) for a, b in published if a.ref.model != b.ref.model), _MOST_PAIRS)
        found = [(_Pair(a, b, member.comparison).weighed(), a, b) for a, b in pairs]
        best = sorted(found, key=lambda each: -each[0].likelihood)[:_MOST_CONFIRMED]
        return next((each for each, a, b in best if each.doubt or is_confirmed(a, b)), Weighed(Doubt.UNPUBLISHED))

    return tuple(replace(member, weighed=weighed(member)) for member in members)


def _stands_in_for_the_canonical(member: Member, claim: Claim) -> bool:
    """On whole and matching rows it gives the canonical number, for each group that it lists."""

    def only_lists_fewer(difference: Difference) -> bool:
        own = difference.candidate if difference.kind is Kind.PREDICATE and not difference.canonical else None
        return own is not None and claim.breakdown.only_chooses_groups(own)

    if member.comparison.verdict is not Verdict.DIVERGENT:
        return agrees(member.comparison)
    return all(each.minor or each.needs_orphans or only_lists_fewer(each) for each in member.comparison.differences)


class _Pair:
    def __init__(self, ours: Claim, theirs: Claim, comparison: Comparison) -> None:
        self._sides = self._ours, self._theirs = ours, theirs
        self._comparison = comparison
        self._telling = [each for each in comparison.differences if not each.minor]
        self._doubts = [*map(Causes(ours, theirs, self._telling).doubt_of, comparison.differences)]
        self._causes = tuple(at for at, doubt in enumerate(self._doubts) if doubt is None)

    def weighed(self) -> Weighed:
        seen_in = str(self._ours.ref), str(self._theirs.ref)
        doubt = next(self._doubts_of_the_pair(), None)
        if doubt is None and self._causes:
            return Weighed(None, self._causes, seen_in, self._likelihood())
        doubt = doubt or next((each for each in Doubt if each in self._doubts), Doubt.MINOR)
        # The later the doubt, the more of a conflict's conditions were met.
        return Weighed(doubt, (), seen_in, list(Doubt).index(doubt) / len(Doubt))

    def _likelihood(self) -> float:
        score = 10.0 + 2 * (self._ours.name.key == self._theirs.name.key) + self._ours.name.is_headline
        score += 2 * (self._ours.subject == self._theirs.subject)
        score -= all(is_housekeeping(self._comparison.differences[at]) for at in self._causes)
        return score - 0.5 * len(self._causes) - 0.3 * len(self._telling)

    def _doubts_of_the_pair(self) -> Iterator[Doubt]:
        if not self._ours.says_the_same_as(self._theirs):
            yield Doubt.OTHER_NAME
        if any(map(self._is_named_for, self._telling)) or (self._causes and self._are_named_as_variants()):
            yield Doubt.NAMED
        if any(each.kind is Kind.SOURCE for each in self._telling) and not self._may_swap_sources():
            yield Doubt.OTHER_SOURCE
        if self._are_unalike():
            yield Doubt.UNALIKE

    def _is_named_for(self, difference: Difference) -> bool:
        """As `eu_sales` is for `region = 'EU'`. Orders are what `order_status` describes, and no choice among them."""
        if difference.kind is not Kind.PREDICATE or difference.only_nulls:
            return False
        tables = set(words(" ".join([*difference.tested, *self._ours.tables, *self._theirs.tables])))
        fragments = difference.canonical, difference.candidate
        for side, other, fragment in zip(self._sides, self._sides[::-1], fragments, strict=True):
            own, sql = side.model_words - other.model_words - side.name.stem, fragment.sql if fragment else ""
            if mentioned(own - tables, sql) or mentioned(own, " ".join(_LITERAL.findall(sql))):
                return True
        return False

    def _are_named_as_variants(self) -> bool:
        """`new_customers` says that it is another cut, and so does `north_shop_sales` beside `south_shop_sales`."""
        ours, theirs = (side.model_words - other.model_words for side, other in (self._sides, self._sides[::-1]))
        is_one_word_apart = len(ours) == len(theirs) == 1 and len(self._ours.model_words) > 2
        if is_one_word_apart and all(
            (ours | theirs).isdisjoint(_PERIODS | each.breakdown_words) for each in self._sides
        ):
            return True
        return marks_a_variant((ours | theirs) - self._ours.name.stem - _NO_CUT)

    def _may_swap_sources(self) -> bool:
        """Revenue may be taken from orders or from payments, and orders may be counted in their lines."""
        if self._ours.counts or self._theirs.counts:
            return self._ours.subject == self._theirs.subject
        ours, theirs = (side.tables for side in self._sides)
        said = [{word for table in tables for word in table_words(table)} for tables in (ours, theirs)]
        is_named = any(self._sides[side].model_words & (said[side] - said[1 - side]) for side in (0, 1))
        is_one_system = len({table.rpartition(".")[0] for table in ours | theirs}) == 1
        is_swapped = not (ours <= theirs or theirs <= ours)
        return all(side.name.is_takings for side in self._sides) and is_swapped and is_one_system and not is_named

    def _are_unalike(self) -> bool:
        # What was open on each day of a calendar is another number than what is open now.
        on_a_spine = any(each.kind is Kind.SPINE for each in self._comparison.differences)
        # Two rates that are worked out differently may be rates of different things, whatever they filter.
        is_a_share = not _SHARES.isdisjoint(self._ours.name.stem)
        weighed = zip(self._comparison.differences, self._doubts, strict=True)
        doubted = {each.kind for each, doubt in weighed if doubt and not each.minor}
        return (
            (on_a_spine and not _STATES.isdisjoint(self._ours.name.stem))
            or (is_a_share and bool(self._causes) and not doubted.isdisjoint((Kind.FUNCTION, Kind.ARGUMENT)))
            or not all(side.is_a_total for side in self._sides)
            or len(self._causes) > _MOST_CAUSES
            or len(self._telling) > _MOST_DIFFERENCES
            or len(self._comparison.unknowns) > _MOST_UNKNOWNS
        )
