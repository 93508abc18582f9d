"""What a column's name says about the number in it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from custodian_dagster.metrics.wording import shared_start


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SPELLINGS = {
    "amt": "amount",
    "aov": "avg order value",
    "average": "avg",
    "mean": "avg",
    "cnt": "count",
    "n": "count",
    "nb": "count",
    "num": "count",
    "number": "count",
    "occurrence": "count",
    "occurrences": "count",
    "pct": "percent",
    "percentage": "percent",
    "qty": "quantity",
    "rev": "revenue",
    "taxed": "tax",
    "charged": "charge",
    "discounted": "discount",
    "invoiced": "invoice",
    "refunded": "refund",
    "spent": "spend",
    "tot": "total",
    "txn": "transaction",
}
_PHRASES = {"no_of_": "count_", "not_paid": "unpaid", "lifetime_value": "ltv"}
# They tell the grain or the aggregate, which the comparison sets aside or sees for itself.
_FILLERS = _vocabulary(
    """total sum of the all overall aggregate agg daily weekly monthly quarterly yearly lifetime distinct unique
    count"""
)
_GENERIC = _vocabulary(
    """amount value quantity price balance avg min max median rate ratio percent metric row record"""
)
# A name with one of these says that it is another cut of the number.
_QUALIFIERS = _vocabulary(
    """net gross adjusted adj excl excluding incl including ex without with before after pre post this last prior
    previous prev next current first latest recent new repeat returning ytd mtd qtd wtd ltm ttm yoy mom day week
    month quarter year today yesterday rolling running cumulative trailing moving refund return returned
    cancelled canceled failed pending open closed lost won paid unpaid due overdue outstanding deferred discount
    tax fee test forecast budget target expected estimated share percent ratio per cent usd eur gbp local home
    converted raw"""
)
# One of these is a claim on its own, even where two definitions share no table.
_HEADLINE = _vocabulary(
    """revenue sale gmv mrr arr churn profit margin ltv clv cac arpu dau mau wau booking turnover income ebitda nps
    retention conversion headcount"""
)
_TAKINGS = _vocabulary("revenue sale turnover gmv mrr arr")
# Within a line, teams use these for one number. GMV is left out: it is meant to differ from revenue.
_SYNONYMS = {
    word: line.split()[0]
    for line in (
        "revenue sale turnover spend monetary ltv clv",
        "order purchase",
        "customer buyer shopper purchaser",
        "quantity unit",
    )
    for word in line.split()
}
_GRAIN = re.compile(r"_(in|by)_(day|week|month|quarter|year)$")
_A_TIME = re.compile(r"(^|_)(age|year|quarter|month|week)(_num(ber)?)?$")
_NOT_A_MEASURE = re.compile(
    r"(^|_)(id|ids|key|sk|pk|uuid|at|on|date|timestamp|ts|rank|index|idx|seq|sequence|rn|row_num(ber)?|flag|version)$"
    r"|^(is|has|was|had)_|^_"
)


@dataclass(frozen=True)
class Name:
    stem: frozenset[str]
    """Its words, without those that only tell grain or aggregate."""
    counts: bool

    @property
    def specific(self) -> frozenset[str]:
        return self.stem - _GENERIC

    @property
    def key(self) -> frozenset[str]:
        """Equal for two ways to say one thing, such as `total_tax` and `tax_amount`."""
        return self.stem - {"amount"} or self.stem

    @property
    def is_headline(self) -> bool:
        return bool(self.stem & _HEADLINE)

    @property
    def is_takings(self) -> bool:
        """A business has one revenue, wherever it is read from. It has many conversion rates."""
        return bool(self.stem & _TAKINGS) or self.stem == {"avg", "order", "value"}

    @property
    def stands_alone(self) -> bool:
        """Whether it names a metric without the help of its table: `revenue` does, `tax` and `amount` do not."""
        return self.is_headline or (bool(self.specific) and len(self.key) > 1)


def words(text: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    for phrase, word in _PHRASES.items():
        spaced = spaced.replace(phrase, word)
    spaced = _GRAIN.sub("", spaced)
    found = re.findall(r"[^\W\d_]+|\d+", spaced)
    return [_singular(part) for word in found for part in _SPELLINGS.get(word, word).split()]


def _singular(word: str) -> str:
    if len(word) <= 3 or word.endswith(("ss", "us", "is")):
        return word
    return re.sub(r"ies$", "y", word) if word.endswith("ies") else re.sub(r"(?<=x)es$|(?<=ss)es$|s$", "", word)


@cache
def read_name(column: str) -> Name:
    found = words(column)
    return Name(frozenset(found) - _FILLERS, "count" in found)


def common_words(found: Iterable[str]) -> frozenset[str]:
    return frozenset(_SYNONYMS.get(word, word) for word in found)


def could_be_a_measure(column: str) -> bool:
    return not _NOT_A_MEASURE.search(column.lower())


def tells_a_time(column: str) -> bool:
    return bool(_A_TIME.search(column.lower()))


def marks_a_variant(extra_words: frozenset[str]) -> bool:
    return any(word in _QUALIFIERS or word.isdigit() for word in extra_words)


def mentioned(extra_words: frozenset[str], sql: str) -> bool:
    """Whether SQL speaks of one of the words, in any inflection: `refunds` of `status = 'refunded'`."""
    spoken = set(words(sql))
    return any(
        word == other or shared_start(word, other) >= max(4, min(len(word), len(other), 6))
        for word in extra_words
        for other in spoken
    )
