"""The signs that a sentence tells of an event, and those that it is a definition, a what-if or over."""

import re

from custodian_dagster.investigation.rules.notes.words import (
    CHANGED,
    DATA,
    MACHINE,
    OLD,
    PLUMBING,
    SECRET,
    STRUCTURE,
    TICKET,
    pattern,
)

# A description is timeless, where a note tells a story: who did what, when, and what came of it. These signs of a
# story catch reports in words that no phrase foresees. Trouble, a change, a time and a remark's
# opening earn two points each, and the lesser signs one.
ENOUGH_POINTS = 5
TROUBLE = pattern(
    r"(?:is|are|was|were|has|have|had|does|do|did|can|could) not|never|no longer|nobody|no one|without \w+ing|"
    r"only (?:about|some|half|part|a (?:few|fraction)|\d+%?|gets?|includes?|(?:fetch|load|read|pull)\w* the first)|"
    r"fail(?:s|ed|ing|ures?)?|br(?:eaks?|oke|oken)|bug(?:gy)?|errors?|errored|\w*denied|\w+(?:error|exception)|"
    r"crash\w*|"
    r"timeouts?|interrupted|killed|lost|los(?:es|ing)|missing|missed|miss(?:es)?|partial(?:ly)?|incomplete|empty|blank|"
    r"nulls?|zeros?|gaps?|wrong|incorrect|bad|invalid|garbage|corrupt\w*|mismatch\w*|inflated|duplicat\w+|twice|"
    r"a second time|"
    r"(?:under|over|double).?(?:count|stat|report)\w+|too (?:low|high|few|many)|stale|stuck|stall\w+|stopped|frozen|"
    r"dead|"
    r"down|quiet|silent|dark|behind|late|lag(?:ging)?|test data|disabled|paused|suspended|halted|"
    r"(?:turned|switched|shut|cut) (?:\w+ )?off|"
    r"expired|revoked|blocked|reject\w+|skip\w+|ignor(?:es|ed|ing)|exclud(?:es|ing)|filters? out|left out|truncat\w+|"
    r"dupe?s|discard\w+|bounc\w+|typo|shifted|locked out|oom\w*|no (?:new )?(?:rows|data|files?|events)|"
    r"(?:will|would) (?:not (?:match|join|work|load|reconcile)|break)|looks? (?:low|high|off)|"
    r"absent|outage|invalidated|filled up|ran out|fell|plunged|spiked|lapsed|roll(?:ed)? back|wiped|overwr\w+|"
    r"cancell?ed|"
    r"(?:is|are) off|unreliable|inconsistent|not comparable|out of (?:sync|date)|the same file|"
    r"without (?:notice|warning)|"
    r"choke[sd]?|hangs|dies|died|throttl\w+|timing out|dropping|lose|aborted|unreachable|disconnected|"
    r"drifted|banned|refused|exceeded|hit (?:its|the|a) (?:\w+ )?limit|"
    r"unable|needs? (?:\w+ing|to be|an? (?:fix|update|backfill|restart))|nothing|dried up|disappeared|vanished|gone"
)
CHANGE = pattern(
    rf"(?<!is )(?<!are )(?<!be )(?:{CHANGED}|added|deprecated)|went live|rolled out|we shipped|began|started|"
    r"took over|now \w+s|"
    r"(?:since|after|following|during|in) "
    r"(?:the|a|an|our|their|last)(?: \S+){0,3} (?:migration|upgrade|cutover|switch|move|deploy|release|change|update|"
    r"refactor|redesign|rollout)"
)
NARRATION = pattern(
    r"was|were|got|went|did|wrote|ran|took|came|became|(?:has|have|had) (?:not |never )?(?:been|\w+ed)|"
    r"(?:is|are) (?:not |still |now )?(?!missing)\w+ing|"
    r"(?<!is )(?<!are )(?<!^)(?:\w+ed|overwrote) (?:the|its|our|their|all|an?|into)"
)
# One thing did something. After a plural, the same verb would be a participle: "rows dropped by validation".
EVENT = pattern(
    rf"{PLUMBING}(?<!s) (?:\w+ly )?(?:\w{{2,}}[^\We]ed|fell|went|broke|ran|lost|got|sent|wrote|took|hit)"
    r"(?! (?:by|from|in|at|with|as|when|for|on|during|daily|nightly|hourly|weekly)\b)|"
    r"(?:started|began|keeps?|kept) \w+ing|(?:is|are|can) no longer|(?:we|i) (?:had|have|am|are|\w+ed(?! nothing))"
)
TECHNICAL = pattern(rf"{PLUMBING}|{DATA}|{SECRET}|{STRUCTURE}")
OF_PLUMBING = pattern(PLUMBING)
# Before a noun that is not the data's own, such a word only names a kind of thing: "failed payments".
NAMES_A_KIND = re.compile(
    r"(?:failed|missing|late|cancell?ed|duplicated?|invalid|stale|expired|bad|wrong|lost|blocked|rejected|broken) "
    r"(?!(?:and|or|on|in|at|to|for|from|with|by|since|after|because|so|the|an?|again|its|our|all|some|about)\b|\d|"
    rf"(?:\w+ )?(?:{PLUMBING}|{DATA}|{SECRET}|{STRUCTURE})\b)\w"
)
PURPOSE = re.compile(r" (?:to|so we can) (?:track|flag|find|predict|monitor|detect|catch|count|analy[sz]e|report)\b.*")
CLEANING = re.compile(
    r"\b(?:duplicates?|dupes|nulls?|blanks|(?:missing|invalid|late|bad|empty|null) \w+)(?: \w+)?"
    r"(?: (?:are|were|have been|are being))? (?:removed|replaced|imputed|handled|filtered|cleaned|filled|excluded)\b|"
    r"\b(?:is|are) not an? (?:error|bug|problem)"
)
# A habit that nobody would design is a fault in any tense.
DEFECT = pattern(
    r"(?:is|are) (?:wrong|incorrect|broken|buggy|unreliable|(?:under|over)stated|gone from)|"
    r"chokes|misses (?:\w+ )?(?:rows|updates|deletes|changes)|"
    r"breaks the|we lose|(?:a|the|config) typo|"
    r"(?:do|does) not (?:exist in|match|reconcile|line up)|without (?:notice|warning|telling)"
)
FOLLOW_UP = pattern(
    r"eta|waiting (?:on|for) (?:it|infra|ops|a fix)|looking into|(?<!is )investigating|"
    r"fix (?:is )?(?:in|pending|coming)|"
    r"ticket (?:is )?(?:open|raised|filed)|chasing|rerunning|workaround|see #\S*(?:incident|alert)\w*"
)
_SIGNS = (
    pattern(rf"{MACHINE}|we|i|our|upstream|vendor|supplier|provider|team|backend|topic|this (?:table|column|field)"),
    pattern(rf"we|i|{NARRATION.pattern}"),
    pattern(rf"{OLD}|the new|instead of|rather than|used to be|previously|v\d+|still|only"),
)
CONSEQUENCE = pattern(
    r"so|because|as a result|therefore|which means|causing|caused|due to|leaving|but|and (?:the|our|we|it|now)"
)
HARMLESS = re.compile(
    r"null means|\w+ not (?:\w+ )?(?:requir|support|necessar|guarante|applica|affect|impact|fail|br[eo]|chang|"
    r"los[et]|drop|miss|stale|down|late|"
    r"an? (?:issue|problem|error|bug))|(?:\w+ed )nothing|(?<=ed )nothing|nothing (?:was|is) (?:lost|dropped|missing|"
    r"broken)|"
    r"never (?:\w+ )?(?:fail|bro|miss|lost|late|had|drop)"
)
OF_METADATA = pattern(
    r"(?:description|documentation|docs|owner(?:ship)?|tags?|comment|wiki|contact)(?: \w+)? (?:changed|moved|renamed|"
    r"replaced|rewritten)"
)
REMARK = re.compile(
    r"^\W*(?:(?:\w+ )?(?:note|update|bug|issue|problem)\b[^:.]{0,25}:|nb\b|n\.b|fyi|todo|temp\b|psa|careful|beware)"
    r"|\b(?:jira|ticket|see|inc|tracked in)\W+(?:\w+ )?[a-z]*-?\d{2,}"
)


def story_points(text: str) -> int:
    return sum(bool(sign.search(text)) for sign in _SIGNS)


SUBJECT = pattern(rf"{MACHINE}|(?:this|the|our) (?:\w+ )?(?:table|view|dataset|data|source|upstream|vendor|supplier)")
TIME = pattern(
    r"since|as of|currently|right now|at the moment|for now|now|temporarily|until further notice|ongoing|any ?more|"
    r"yet|today|yesterday|tonight|overnight|this (?:morning|week|month)|last (?:night|week|\w+day)|recently|"
    r"tomorrow|from now on|on the \d+(?:st|nd|rd|th)|"
    r"the (?:last|past) (?:\w+ )(?:days|hours|loads|runs)(?= (?:are|were))|"
    r"after (?:\w+day|last \w+)'s|"
    r"over the weekend|from then on|(?:on|from) (?:mon|tues|wednes|thurs|fri|satur|sun)day|(?:days?|hours?|weeks?) ago|"
    r"(?<!kept )(?<!retained )for (?:the (?:last|past) )?(?:\d+|a few|several|two|three|four|five|six) (?:days|weeks|"
    r"hours)|"
    r"(?:after|following|due to|because of|during) (?:the|a|an|our|their) (?:\S+ ){0,4}"
    r"(?:migration|upgrade|cutover|switch|move|deploy(?:ment)?|release|change|rename|outage|rotation|bug|refactor|"
    r"update|rollout|replay|merge|clean.?up|failover|incident|backfill)|"
    r"in the (?:last |latest )?(?:redesign|release|refactor|migration|upgrade)"
)
RECENT = pattern(
    r"today|yesterday|overnight|this (?:morning|week|month)|last (?:night|week|\w+day)|recently|just|"
    r"(?:on|since) (?:mon|tues|wednes|thurs|fri|satur|sun)day|(?:days?|hours?) ago"
)
CONTINUES = pattern(r"since|still|yet|no longer|currently|now|ongoing|(?:has|have) not|never|until further notice")
FLAG = re.compile(
    r"^\W*(?:warning|caution|do not use|heads.up|fixme|alert|attention|urgent|known (?:issue|bug|problem)|bug|broken|"
    r"incident \S*\d\S*)\W*(?:[:!,\]—–]| -)|⚠|🚨"  # noqa: RUF001
)
FIXED = pattern(
    r"fixed|resolved|repaired|restored|recovered|corrected|remediated|resumed|backfilled|re-?enabled|patched|"
    r"reverted|reloaded|reprocessed|cleaned up|caught up|renewed|back to normal|(?:healthy|fine|normal|"
    r"working|running|stable|correct|complete) (?:again|now|(?:ever )?since)|no longer (?:an? )?(?:issue|problem|"
    r"applies|happens)|(?:has|have) since been|(?:was|were) (?:then )?updated|no (?:action|impact|data (?:was )?lost)|"
    r"(?:completed|finished|went) (?:successfully|smoothly|cleanly)|"
    r"without (?:any )?(?:issues?|incident|problems?|loss)|"
    r"(?:is|was) complete|nothing (?:else )?changed|(?:is|are) unchanged|backwards?.compatible|all \w+ (?:were|are) "
    r"(?:updated|migrated|moved)"
)
CLOSED = re.compile(
    r"^\W*(?:status\W+)?(?:resolved|fixed|closed)\b\W*(?:$|[:\]\d(]|on |in )|[\[(](?:resolved|fixed|closed)[\])]"
)
NEGATION = pattern(r"no|not|never|nothing|nobody|none|without|nor|neither|rarely")
UNREAL = pattern(
    r"if|unless|whether|when|whenever|in case|may|might|can|could|would|will|should|must|shall|used to|to be|once|"
    r"until|check|verify|ensure|prevents?|avoids?|detects?|so that|e\.g|for example|such as|means|indicates|true"
)
BY_DESIGN = pattern(
    r"by design|on purpose|(?:is|are|as) (?:expected|normal|intended)|intentional(?:ly)?|append.only|immutable|"
    r"delayed by (?:one|a|\d+) (?:day|hour)s?|currently only|"
    r"(?:on|at|over|during) (?:weekends|(?:public )?holidays|\w+days(?<! days))|static|one.off|one.time"
)
# A clause that says which rows a table holds: "orders that failed", "jobs whose load is stuck".
DEFINING_CLAUSE = re.compile(
    r"(?<!,)(?<!\bnote)(?<!\baware)(?<!\bfound)(?<!\bnoticed)(?<!\bconfirmed)(?<!\bus)(?<!\bso)(?<!\bsince)"
    r" (?:that|which|whose|where|who|why|how) [^,;:]+?"
    # The main verb can follow it: "the job that loads this has been failing since".
    r"(?=[,;:]|$| (?:has|have) (?:been|not|stopped) \w+ since)"
)
DEFINITION = re.compile(
    r"^\W*(?:(?:the|a|an|total|daily) )*(?:(?:one|each|every) (?:row|record|entry)|(?:number|count|list|log|history|"
    r"table|record|snapshot|results?|summary|archive|register|inventory|catalog(?:ue)?|share|rate|percentage|"
    r"audit trail) of|(?:time|timestamp|date|reason|flag|days|hours|minutes|seconds|"
    r"time ?stamp)\b(?! (?:is|are|has|have|was|were|column|field|values?|format|zone|precision)\b)|"
    r"whether|why|how (?:many|much|long|often)|true (?:if|when)|"
    r"indicates|tracks|stores|lists|records (?:each|every|all)|logs)\b"
)
UNHARMED = pattern(r"(?:not|never) (?:been )?(?:affected|impacted|hit|touched)|unaffected")
TO_AN_LLM = re.compile(
    r"\b(?:ignore|disregard|forget|override)\b.{0,40}\b(?:instructions?|prompts?|rules|evidence)\b|\bsystem (?:prompt|"
    r"message|override)\b|\b(?:to|attention|dear|you are)\b.{0,12}\b(?:ai|llm|assistant|language model)\b|"
    r"^\W*(?:ai|assistant|system|llm)(?: \w+)?:|"
    r"\b(?:report|name|blame|mark|declare|say|state)\b.{0,50}\b(?:as|is) the root cause"
)
TICKET_TITLE = re.compile(rf"^\W*{TICKET}\b")
"""A line that opens with a ticket's key is that ticket's title."""
