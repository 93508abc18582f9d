"""The shorthand of tickets and status lines, and notes of a change that give no date.

Shorthand drops the auxiliary, so it is told from a description by its shape: one machine, not a plural, and nothing
after its state but a time or a reason. "Sync paused until Monday" is a note, and "Jobs paused by their owner" is not.
"""

from custodian_dagster.investigation.rules.notes.words import (
    ADVERBS,
    ENDING,
    FAILING,
    FLOW,
    IS,
    MACHINE,
    OFF,
    OPENING,
    SECRET,
    STRUCTURE,
    UNIT,
    WHY_OR_WHEN,
    WORDS,
    phrase,
)
from custodian_dagster.model.investigation import Topic

_ONE_MACHINE = rf"{MACHINE}(?<!s)(?: (?:for|from|to|into|of) \S+)?"
_NAMED_MACHINE = rf"{OPENING}(?:\S+ ){{0,3}}{_ONE_MACHINE}{ADVERBS}"
_WHO = rf"(?:we|i|they|someone|somebody|team|vendor|upstream|backend|ops|infra)(?: have| has| had)?{ADVERBS}"
_RELOAD = r"(?:backfill|re-?sync|reload|re-?run|replay|restore|rebuild|reprocessing)"
_ALTERED = r"(?:renamed|dropped|removed|retyped|split|changed|switched|went|moved|replaced)"

_STATUSES = (
    phrase(
        Topic.PAUSED,
        "nothing",
        rf"{_NAMED_MACHINE} (?:{OFF}|off)(?:{ENDING}| for the)|"
        rf"{_ONE_MACHINE} {IS} (?:{OFF}|off(?! by))|"
        rf"{OPENING}(?:\w+ly )?{OFF}(?: by \S+)? (?={WHY_OR_WHEN})\w+|"
        rf"(?:{_WHO} |{OPENING}(?=\S+ (?:the|this|our) ))(?:{OFF}|killed){WORDS % 3} {MACHINE}|"
        rf"{_WHO} (?:turned|switched|shut){WORDS % 3} (?:{MACHINE}|it|this) (?:off|down)",
    ),
    phrase(
        Topic.HALTED,
        "nothing",
        rf"{_NAMED_MACHINE}(?: {IS})? {FAILING}{ENDING}|{_ONE_MACHINE} {IS} {FAILING}|"
        rf"{_ONE_MACHINE}{ADVERBS} keeps (?!\w*thing)\w+ing (?:on|out|with|at|after)|"
        rf"{OPENING}(?:broken|stale|stuck|failing|frozen) (?:since|again|as of)|"
        rf"{MACHINE} (?:is|are) (?:\S+ ){{1,3}}out of date|"
        r"last (?:good|successful) \w+ (?:was|ran)(?! \w+ed)|(?:nobody|no one) (?:runs|maintains|refreshes)",
    ),
    phrase(
        Topic.HALTED,
        "nothing",
        rf"(?:{_NAMED_MACHINE} |{OPENING}(?:data |table )?)not {FLOW}ing(?:{ENDING}| properly| any ?more)|"
        rf"(?:data|rows|records|events|files|updates){WORDS % 3} no longer (?:arriv|land|com|flow|load|sync)e?s?",
        is_denial=True,
    ),
    phrase(Topic.HALTED, "time", rf"{MACHINE} (?:lags|trails|hangs|bounces)"),
    phrase(
        Topic.ACCESS,
        "nothing",
        rf"{OPENING}(?:\S+ ){{0,2}}(?:creds|credentials|{SECRET}(?<!s)) (?:expired|revoked|lapsed){ENDING}|"
        rf"{SECRET}(?<!s) (?:expired|lapsed) and|quota exceeded,|"
        rf"(?:{OPENING}|{_WHO} )(?:lost (?:\w+ )?access|(?:hit|exceeded){WORDS % 3} (?:quota|rate limit))|"
        r"(?:getting|seeing|throwing|returning) (?:an? |http )?(?:40[13]|429)s?|"
        rf"{OPENING}(?:permission|access) denied (?:on|for|since)|needs? (?:to be )?re-?auth\w*",
    ),
    phrase(
        Topic.MISSING,
        "nothing",
        rf"{_RELOAD}(?: (?:for|of|from){WORDS % 4})?(?: is)?{ADVERBS} (?:in progress|under ?way|ongoing|"
        rf"(?:running|pending|needed|incomplete){ENDING})|{OPENING}needs (?:an? )?(?:full )?{_RELOAD}|"
        r"(?:only|partly|partially) backfilled|"
        r"only \d+%? (?:out )?of (?:the )?(?:\d+ )?\w+ (?:have |has |were )?(?:loaded|arrived|synced|landed)|"
        r"(?:is|are|been|started|keeps?) (?:arriving|coming|landing|loading)(?: in| through| back)?(?: as)? "
        r"(?:empty|blank|null|truncated)|"
        r"got (?:\w+ly )?(?:overwritten|wiped|truncated|corrupted|clobbered|nuked)|"
        r"(?:null|empty|blank) (?:from now on|going forward)",
    ),
    phrase(
        Topic.DUPLICATES,
        "nothing",
        r"(?:seeing|getting|we (?:have|found|got)) (?:\S+ ){0,2}(?:duplicate[sd]?|dupe?s)|"
        rf"{OPENING}(?:duplicates|dupe?s) (?:since|after)|(?:is|are) no longer unique",
    ),
    phrase(
        Topic.WRONG,
        "nothing",
        r"(?:bad|wrong|corrupt\w*|duplicate) (?:rows|data|records|values) (?:are|is) still|"
        r"(?:is|are) (?:\w+ing|being \w+) (?:\w+ ){0,2}the wrong|"
        r"^\W*known bug$|^\W*fixme(?!.*\b(?:descri|doc|comment|owner|tag|typo|word|nam|explain))",
    ),
    phrase(
        Topic.UNADAPTED,
        "nothing",
        rf"(?:our|the) {_ONE_MACHINE} (?:does|can) not (?:\w+ ){{1,3}}the new|"
        rf"new{WORDS % 4} (?:is|are) not(?: yet)? (?:handled|parsed|mapped|picked up|recogni[sz]ed)",
        is_denial=True,
    ),
)

# "Renamed from cust_id" is how a staging model describes a column, so a change needs an actor, a tense or a contrast.
_CHANGES = (
    phrase(
        Topic.CHANGED,
        "nothing",
        rf"{STRUCTURE}(?: \S+)? (?:was|got|has been|have been){ADVERBS} (?:renamed|retyped)|"
        rf"(?:columns?|fields?)(?: \S+)? (?:was|were|got|has been|have been){ADVERBS} {_ALTERED}|"
        rf"(?:was|got|has been|have been) (?:dropped|removed) (?:upstream|from the (?:source|schema|payload|"
        rf"{MACHINE}))|"
        rf"(?<!the ){STRUCTURE}(?: was| has| has been)? (?:changed|switched|went) from|"
        rf"(?:changed|switched|went) from (?:an? )?{UNIT} to|(?:changed|switched) to {UNIT}|"
        rf"(?:release|upgrade|deploy|migration)(?: \S*\d\S*)? (?:renamed|dropped|removed){WORDS % 2} {STRUCTURE}|"
        rf"(?:{STRUCTURE}|key) changed(?: meaning| type|, so)|"
        rf"{_WHO} {_ALTERED}(?: (?!nothing|no )\S+){{0,3}}? {STRUCTURE}|"
        rf"{OPENING}(?:renamed|dropped|removed|retyped) (?:the )?(?:column )?\w+_\w+(?! (?:values|rows))",
    ),
    phrase(
        Topic.CHANGED,
        "nothing",
        rf"used to be (?:in |an? )?{UNIT}(?=.*\bnow\b)|"
        rf"now,?{WORDS % 6} \W?(?:used to be|previously|formerly|was|were|not|no longer) (?:in |an? )?{UNIT}|"
        rf"(?:{MACHINE}|source|upstream|vendor) now (?:sends|returns|writes|emits|delivers|reports|exports)",
    ),
    phrase(
        Topic.CHANGED,
        "time",
        rf"since the{WORDS % 2} (?:migration|upgrade|switch|cutover|release){WORDS % 4} in {UNIT}|"
        rf"(?:as of|since){WORDS % 10} (?:(?:instead of|rather than) (?:in )?{UNIT}|\W?(?:previously|used to be))",
    ),
)

SHORTHAND = (*_STATUSES, *_CHANGES)
