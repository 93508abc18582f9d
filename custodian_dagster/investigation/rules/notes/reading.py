"""The lines of a text that report a fault or a change, each with its weight."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from custodian_dagster.investigation.rules.notes import signs as english
from custodian_dagster.investigation.rules.notes.phrases import PHRASES
from custodian_dagster.investigation.rules.notes.shorthand import SHORTHAND
from custodian_dagster.model.investigation import Topic
from custodian_dagster.model.times import day

LONG_AGO = timedelta(days=365)
_FAULT, _STORY, _CHANGE, _BONUS, _AGED = 55, 45, 35, 10, 15
_LONGEST_QUOTE = 500
_LONGEST_SENTENCE = 1000
_SENTENCES_TO_A_FIX = 3
_SENTENCES_TO_A_POST_MORTEMS_END = 200

_CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.S | re.M)
# A line that goes on in lower case was only wrapped.
_LINE = re.compile(r"\S[^\n]*(?:(?<![|:])\n[ \t]*(?!\d+[.)] )[a-z0-9`(][^\n]*)*")
_SENTENCE = re.compile(r"\S.*?(?:(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!?](?=\s)|$)", re.S)
_BULLET = re.compile(r"(?:[-*+>]|\d+[.)]|#+)\s+")
_CLAUSE = re.compile(r";|,? \b(?:but|however|although|though)\b|, (?:so|and) | [—–-] ")  # noqa: RUF001
_WHAT_IF = re.compile(r"\W*(?:if|when|whenever|unless|in case|should|once)\b")
_WHAT_IF_HEADING = re.compile(r"symptom|troubleshoot|common |possible |example|what to do|how to|faq|\bif\b|\bwhen\b")
# After a comma it means "because".
_SINCE_A_TIME = re.compile(r"(?<!, )since")
# It is no modal verb.
_MONTH_OF_MAY = re.compile(r"may \d+|\d+(?:st|nd|rd|th)? may|(?:in|since) may")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|"
    "oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR, _DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_DATES = tuple(
    re.compile(rf"\b{form}(?!\d)")
    for form in (
        rf"{_YEAR}[-/](?P<month>\d\d?)(?:[-/](?P<day>\d\d?))?(?!\d*(?:-\d+)? (?:api|version))",
        rf"(?P<day>\d\d?)[./](?P<month>\d\d?)[./]{_YEAR}",
        rf"(?P<month>\d\d?)/(?P<day>\d\d?)/{_YEAR}",
        rf"{_DAY}(?: of)? {_MONTH}\b(?:,? {_YEAR})?",
        rf"{_MONTH}\.? {_DAY}\b(?:,? {_YEAR})?",
        rf"{_MONTH} {_YEAR}",
        rf"(?:in|since|of|during|until|the|from|q[1-4]|early|late) {_YEAR}\b(?!-\d)",
    )
)


@dataclass(frozen=True, slots=True)
class Note:
    quote: str
    """A slice of the text."""
    topics: tuple[Topic, ...]
    weight: int
    at: datetime | None = None
    """The last day that it names."""
    dismissed: str = ""


@dataclass(frozen=True, slots=True)
class _Sentence:
    line: str
    raw: str
    text: str
    """In lower case, with no markup or contractions."""
    heading: str


@dataclass(frozen=True, slots=True)
class _Report:
    topics: tuple[Topic, ...]
    rest: str
    """The sentence from its last mention of trouble on."""
    is_plain: bool
    """Whether a known phrase states a fault."""


# A column's description is often copied all the way down the lineage.
@lru_cache(maxsize=10_000)
def read_notes(
    text: str, now: datetime, window: timedelta, *, title: str = "", written_at: datetime | None = None
) -> tuple[Note, ...]:
    """The lines that report a fault or a dated change, those that no longer count included."""
    sentences = list(_sentences(text))
    is_guide = bool(re.search(r"runbook|playbook|troubleshoot|how to|faq|guide|template", title.lower()))
    is_closed = any(english.CLOSED.search(each) for each in (title.lower(), *(s.text for s in sentences[:4])))
    # A post-mortem tells of the fault at its start, and of the repair at its end.
    reach = _SENTENCES_TO_A_POST_MORTEMS_END if is_post_mortem(title) else _SENTENCES_TO_A_FIX
    notes: dict[str, Note] = {}
    for index, sentence in enumerate(sentences):
        if not (reported := _reported(sentence)):
            continue
        line = _plain(sentence.line)
        at = _day_of(sentence, reported, now)
        if at is None and (is_guide or _WHAT_IF_HEADING.search(sentence.heading)):
            continue
        note = _weighed(sentence, reported, at, at or written_at, now, window)
        following = [reported.rest, *(each.text for each in sentences[index + 1 : index + 1 + reach])]
        if english.TO_AN_LLM.search(line):
            note = replace(note, dismissed="it gives orders to a language model")
        elif _is_fixed(following, note.at, now) or (is_closed and len(notes) < (reach if title else 1)):
            note = replace(note, dismissed="it says that this is over")
        known = notes.get(note.quote)
        if known and not (known.dismissed or note.dismissed):
            best = max(known, note, key=lambda each: each.weight)
            note = replace(best, topics=tuple(dict.fromkeys([*known.topics, *note.topics])))
        if not known or not note.dismissed:
            notes[note.quote] = note
    return tuple(notes.values())


def is_post_mortem(title: str) -> bool:
    return bool(re.search(r"post.?mortem|incident (?:report|review)|\brca\b|retrospective", title.lower()))


def first_line(text: str) -> str:
    """A slice of the text, to quote when no line stands out."""
    return text.strip().partition("\n")[0].strip()[:_LONGEST_QUOTE]


def _sentences(text: str) -> Iterator[_Sentence]:
    heading = ""
    for prose in _CODE.split(text)[::2]:
        for match in _LINE.finditer(prose):
            line = match[0].rstrip()
            if line.startswith("#"):
                heading = _plain(line)
            if bullet := _BULLET.match(line):
                line = line[bullet.end() :]
            for raw in _SENTENCE.findall(line):
                yield _Sentence(
                    line if len(line) <= _LONGEST_QUOTE else raw[:_LONGEST_SENTENCE], raw, _plain(raw), heading
                )


def _plain(text: str) -> str:
    text = re.sub(r"[*`\\]|<[^<>]{1,40}>", "", text[:_LONGEST_SENTENCE].lower().replace("’", "'"))  # noqa: RUF001
    text = re.sub(r"\bcan't\b|\bcannot\b", "can not", text).replace("won't", "will not").replace("n't", " not")
    text = re.sub(r"\b(it|that|there)'s\b", r"\1 is", text).replace("'ve", " have").replace("'re", " are")
    return " ".join(text.split())


def _reported(sentence: _Sentence) -> _Report | None:
    text, line = sentence.text, _plain(sentence.line)
    if text.endswith("?") or (english.BY_DESIGN.search(text) and not _SINCE_A_TIME.search(text)):
        return None
    is_flagged = bool(english.FLAG.search(line) or english.FLAG.search(text))
    is_dated = any(form.search(line) or form.search(sentence.heading) for form in _DATES)
    clauses = [english.DEFINING_CLAUSE.sub("", clause).strip() for clause in _CLAUSE.split(text)]
    asserted = [
        clause for clause in clauses if not (english.DEFINITION.search(clause) or english.UNHARMED.search(clause))
    ]
    is_ticket = bool(english.TICKET_TITLE.match(text))
    is_timed = is_ticket or any(english.TIME.search(clause) for clause in asserted)
    has_time = is_flagged or is_dated or is_timed
    has = {
        "nothing": True,
        "subject": has_time or any(english.SUBJECT.search(clause) for clause in asserted),
        "time": has_time,
        "date": is_dated or bool(english.RECENT.search(text)),
    }
    topics: list[Topic] = []
    last = 0
    for index, clause in enumerate(clauses):
        for phrase in (*PHRASES, *SHORTHAND) if clause in asserted else ():
            found = phrase.pattern.search(clause) if has[phrase.needs] else None
            if found and _is_asserted(clause, found, is_denial=phrase.is_denial):
                last = index if phrase.topic is not Topic.CHANGED or not topics else last
                topics.append(phrase.topic)
    if topics and topics[-1] is Topic.CHANGED and english.OF_METADATA.search(text):
        topics.pop()
    is_plain = any(topic is not Topic.CHANGED for topic in topics)
    if not is_plain and clauses[0] in asserted:
        is_remark = is_flagged or is_ticket or bool(english.REMARK.search(line) or english.REMARK.search(text))
        topics += _story(text, asserted, is_remark=is_remark, has_time=is_dated or is_timed)
    return _Report(tuple(dict.fromkeys(topics)), "; ".join(clauses[last:]), is_plain) if topics else None


def _story(text: str, clauses: list[str], *, is_remark: bool, has_time: bool) -> list[Topic]:
    """What a sentence with no known phrase speaks of, if it has enough signs of a story."""
    is_occasion = has_time or is_remark
    if english.CLEANING.search(text) and not has_time:
        return []
    real = [english.PURPOSE.sub("", clause) for clause in clauses if not _WHAT_IF.match(clause)]
    signs = {
        topic: [
            found[0]
            for clause in real
            for found in pattern.finditer(clause)
            if _is_asserted(clause, found)
            and not english.HARMLESS.match(clause, found.start())
            and (is_occasion or not english.NAMES_A_KIND.match(clause, found.start()))
        ]
        for topic, pattern in ((Topic.WRONG, english.TROUBLE), (Topic.CHANGED, english.CHANGE))
    }
    told = " ; ".join(real)
    is_event = bool(english.NARRATION.search(told) or english.EVENT.search(told))
    is_defect = any((found := english.DEFECT.search(clause)) and _is_asserted(clause, found) for clause in real)
    if signs[Topic.WRONG] and english.FOLLOW_UP.search(told):
        return [Topic.WRONG]
    # Trouble that befell the plumbing is what notes are made of. Of the data itself, it needs an occasion too.
    subject = english.TECHNICAL if is_occasion else english.OF_PLUMBING
    if (is_defect and english.TECHNICAL.search(told)) or (signs[Topic.WRONG] and is_event and subject.search(told)):
        return [Topic.WRONG, *([Topic.CHANGED] if signs[Topic.CHANGED] else [])]
    if not (has_time or signs[Topic.CHANGED] or is_event):
        return []
    points = 2 * (is_remark + has_time + sum(map(bool, signs.values())))
    points += english.story_points(told) + bool(english.CONSEQUENCE.search(text))
    # A headline has no auxiliary: "Subscription events stopped on 6 March".
    points += bool(has_time and signs[Topic.WRONG] and english.TECHNICAL.match(told.partition(" ")[2]))
    return [topic for topic in signs if signs[topic]] if points >= english.ENOUGH_POINTS else []


def _is_asserted(clause: str, found: re.Match[str], *, is_denial: bool = False) -> bool:
    before = re.split(r": ", clause[: found.start()])[-1]
    before = _MONTH_OF_MAY.sub("", before)
    if english.UNREAL.search(before.rpartition(", ")[2]) or _WHAT_IF.match(before):
        return False
    if re.match(r"(?: \S+){0,3} (?:if|unless|whenever|when the \w+ (?:is|has|fails))\b", clause[found.end() :]):
        return False
    nearby = " ".join(before.rpartition(", ")[2].split()[-4:])
    return is_denial or not english.NEGATION.search(nearby)


def _weighed(
    sentence: _Sentence,
    report: _Report,
    at: datetime | None,
    known_at: datetime | None,
    now: datetime,
    window: timedelta,
) -> Note:
    is_fault = report.topics != (Topic.CHANGED,)
    is_standing = bool(english.CONTINUES.search(sentence.text))
    note = Note(sentence.line, report.topics, _FAULT if report.is_plain else _STORY if is_fault else _CHANGE, at)
    if known_at is None:
        return note
    age = now - known_at
    if age < -timedelta(days=1):
        return note if is_fault else replace(note, dismissed=f"it is planned for {day(known_at)}")
    if age <= window:
        return replace(note, weight=note.weight + _BONUS)
    if (age > LONG_AGO or not is_fault) and not (is_standing and (is_fault or age <= LONG_AGO)):
        return replace(note, dismissed=f"it dates from {day(known_at)}")
    if age > 2 * LONG_AGO:
        return replace(note, dismissed=f"it has been so since {day(known_at)}")
    return replace(note, weight=note.weight - _AGED) if is_fault else note


def _is_fixed(following: list[str], at: datetime | None, now: datetime) -> bool:
    """Whether the last word on the matter is that it was put right."""
    fixed = False
    for index, text in enumerate(following):
        dated = _last_date(text, now)
        # In a log with the newest entry first, a later line speaks of an earlier matter.
        if index and at and dated and dated < at:
            continue
        for clause in _CLAUSE.split(text):
            if found := english.FIXED.search(clause):
                before = " ".join(_MONTH_OF_MAY.sub("", clause[: found.start()]).split()[-6:])
                is_owed = english.UNREAL.search(before) or re.search(
                    r"\b(?:needs?|being|awaiting|partly|partially|only)\b", before
                )
                is_repeat = re.search(r"\b(?:broke|broken|failing|failed|down) again\b", clause[found.end() :])
                fixed = fixed or not (english.NEGATION.search(before) or is_owed or is_repeat)
            elif re.search(r"\b(?:still|again)\b", clause) and index:
                fixed = fixed and not _reported(_Sentence(clause, clause, clause, ""))
    return fixed


def _day_of(sentence: _Sentence, report: _Report, now: datetime) -> datetime | None:
    """The date nearest to the report. "Since Monday" is not dated by a year that stands elsewhere in the line."""
    for text in (report.rest, sentence.text, _plain(sentence.line), sentence.heading):
        date = _last_date(text, now)
        if date and now - date > LONG_AGO and text is not report.rest and english.RECENT.search(report.rest):
            return None
        if date:
            return date
    return None


def _last_date(text: str, now: datetime) -> datetime | None:
    """The latest date in the text that has come, else the latest. One with no year is the last such day."""
    dates = []
    for form in _DATES:
        dates += [date for match in form.finditer(text) if (date := _date(match.groupdict(), now))]
        if dates:
            break
    return max([date for date in dates if date <= now + timedelta(days=1)] or dates, default=None)


def _date(parts: dict[str, str | None], now: datetime) -> datetime | None:
    name, year = parts.get("name"), int(parts.get("year") or now.year)
    month = _MONTHS.index(name[:3]) + 1 if name else int(parts.get("month") or 1)
    try:
        date = datetime(year, month, int(parts.get("day") or 1), tzinfo=UTC)
        return date.replace(year=year - 1) if not parts.get("year") and date > now + timedelta(days=60) else date
    except ValueError:
        return None
