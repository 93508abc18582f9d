"""The English in which people report trouble with data.

A phrase is a verb with its subject or its auxiliary. Bare nouns and adjectives ("failed payments", "migration
history") are how ordinary descriptions name their contents, so none of them counts.
"""

from custodian_dagster.investigation.rules.notes.words import (
    ADAPTED,
    ADVERBS,
    CHANGED,
    DATA,
    FLOW,
    FLOWS,
    IS,
    MACHINE,
    OLD,
    SECRET,
    WORDS,
    phrase,
)
from custodian_dagster.model.investigation import Topic

PHRASES = (
    phrase(
        Topic.UNADAPTED,
        "subject",
        rf"(?:was|were|has|have|had) (?:still )?(?:not|never){ADVERBS}(?: yet)?(?: been)? {ADAPTED}",
        is_denial=True,
    ),
    phrase(
        Topic.UNADAPTED,
        "subject",
        rf"not yet(?: been)? {ADAPTED}|not {ADAPTED}(?: yet| (?:to|for) (?:the new|match|handle))",
        is_denial=True,
    ),
    phrase(
        Topic.UNADAPTED,
        "subject",
        rf"(?:nobody|no one)(?: has)? {ADAPTED}|(?:forgot|yet|still needs?) to \w+|never got {ADAPTED}",
        is_denial=True,
    ),
    phrase(Topic.UNADAPTED, "nothing", rf"still (?:\w+s|\w+ing|point|read|use|expect|pull|call){WORDS % 3} {OLD}"),
    phrase(
        Topic.UNADAPTED,
        "nothing",
        rf"{MACHINE}(?: is| are)? still (?:expect|point|read|look|assum|select|referenc|pars|poll|quer|filter|call|"
        r"map)\w*",
    ),
    phrase(
        Topic.UNADAPTED,
        "time",
        r"(?:does|do|can) not (?:yet )?(?:handle|parse|read|understand|recogni[sz]e|know|find|connect|reach|"
        rf"authenticate|log in)|only (?:reads|knows|handles|picks up) the {OLD}",
        is_denial=True,
    ),
    phrase(Topic.HALTED, "nothing", rf"(?:stopped|ceased|quit)(?: being| getting)? {FLOWS}"),
    phrase(Topic.HALTED, "subject", rf"no longer{ADVERBS}(?: gets?| be)? {FLOWS}", is_denial=True),
    phrase(
        Topic.HALTED, "nothing", rf"(?:is |are |^|: )no longer{ADVERBS} {FLOWS}|no longer {FLOW}e?s", is_denial=True
    ),
    phrase(
        Topic.HALTED,
        "subject",
        rf"(?:has|have) not{ADVERBS}(?: \w+ly)? (?:{FLOWS}|completed|finished|moved|advanced)|"
        rf"(?:is|are) not{ADVERBS} {FLOW}ing",
        is_denial=True,
    ),
    phrase(
        Topic.HALTED,
        "time",
        rf"(?<!do )(?<!does )not{ADVERBS} {FLOWS}|did not (?:finish|complete|start)",
        is_denial=True,
    ),
    phrase(
        Topic.HALTED,
        "time",
        rf"(?<!with )(?:no|zero|0)(?: new| fresh| more| further)?(?: \w+)? {DATA}{WORDS % 4} (?:since|after)|"
        rf"(?<!with )no (?:new|fresh) \w+{WORDS % 3} (?:since|after|until)|"
        rf"nothing(?: new)?(?: has| is)?(?: been)? {FLOWS}|last (?:successful|good) \w+",
        is_denial=True,
    ),
    phrase(
        Topic.HALTED,
        "subject",
        rf"{IS} (?:broken|failing|down|stuck|stalled|stale|frozen|dead|hanging|crashing|erroring|timing out|offline|"
        r"unreachable|unavailable|lagging|out of date|outdated|blocked|throttled|rate.limited|delayed|"
        rf"(?:\S+ ){{0,3}}behind)",
    ),
    phrase(
        Topic.HALTED,
        "subject",
        r"(?:keeps?|kept|started|began) (?:on )?(?:fail|crash|tim|error|dy|hang|drop|skipp|reject|return|throw)"
        r"\w*ing|(?:ran|runs|running) out of (?:memory|disk|space)",
    ),
    phrase(
        Topic.HALTED,
        "nothing",
        rf"{MACHINE}(?: (?:for|from|to|into|of) \S+)?(?: has| have| had)?{ADVERBS} (?:failed|crashed|broke|died|"
        r"stalled|stopped|hung|errored|aborted|timed out|fell over)"
        rf"(?! (?:{MACHINE}|{DATA}|attempts?|at timestamp|flag|status))",
    ),
    phrase(
        Topic.MISSING,
        "nothing",
        rf"{MACHINE}(?: has| have)?{ADVERBS} (?:lost|skipped|missed|dropped|truncated|overwrote|wiped|purged|"
        r"corrupted) (?:its|the|all|some|about|every|most|half|an?|\d+)|"
        r"expect (?:missing|gaps|delays|stale|partial|duplicate)\w*",
    ),
    phrase(
        Topic.HALTED,
        "nothing",
        rf"{MACHINE}{ADVERBS} (?:aborts|crashes|fails|dies|hangs|chokes|errors out|times out) (?:on|with|at|every)|"
        rf"(?:is|are) (?:blocking|breaking|preventing|killing) (?:the|our|all) (?:\w+ )?{MACHINE}",
    ),
    phrase(Topic.PAUSED, "nothing", rf"^\W*(?:\w+ )?{MACHINE} (?:disabled|paused|suspended|stopped|halted)\W*$"),
    phrase(
        Topic.WRONG,
        "subject",
        r"there (?:is|has been) (?:an? )(?:\w+ )?(?:problem|issue|bug|outage|fault)|(?:is|are) hard.?coded to",
    ),
    phrase(Topic.WRONG, "nothing", rf"(?:(?:is|are) being \w+|(?:has|have) no|lacks?){WORDS % 5} since"),
    phrase(Topic.HALTED, "nothing", rf"{MACHINE} (?:broken|down|stuck|failing)(?=[,.;]|$)|{MACHINE} can not \w+"),
    phrase(
        Topic.UNADAPTED,
        "subject",
        rf"(?:is|are) (?:still )?(?:point|read|pull|writ|subscrib|connect)\w+ (?:at|to|from) (?:the|an?) {OLD}|"
        rf"needs? (?:updating|fixing|repointing|to be {ADAPTED})",
    ),
    phrase(
        Topic.HALTED,
        "time",
        r"broke|broken|failing|fails|crashes|times out|errors out|stuck|stalled|stale|frozen|outage|down since|"
        r"(?:returns?|returning|throws?|throwing|gets?|getting) (?:an? |http )?(?:[45]\d\ds?|errors?|nothing)",
    ),
    phrase(
        Topic.ACCESS,
        "subject",
        rf"{SECRET}{WORDS % 4}(?: {IS}| has| have)? (?:expired|revoked|rotated|lapsed|invalid|exceeded|exhausted)"
        r"(?! (?:every|each|daily|monthly|quarterly|yearly|automatically))|lost (?:its )?(?:access|permission)",
    ),
    phrase(
        Topic.PAUSED,
        "nothing",
        rf"{MACHINE}{WORDS % 3} {IS} (?:paused|disabled|suspended|halted|stopped|on hold|"
        r"(?:turned|switched|shut) (?:off|down))",
    ),
    phrase(
        Topic.PAUSED,
        "time",
        rf"(?:paused|disabled|suspended|halted|(?:turned|switched|shut) (?:off|down)){WORDS % 3} {MACHINE}|"
        rf"{MACHINE}{ADVERBS} (?:paused|disabled|suspended|halted|on hold|(?:turned|switched) off)|"
        r"(?:paused|disabled|suspended) (?:since|until|pending)",
    ),
    phrase(
        Topic.MISSING,
        "nothing",
        r"(?:silently|accidentally|mistakenly|wrongly|incorrectly) \w+(?:s|ed|ing)|by (?:mistake|accident)|"
        rf"{MACHINE} {IS} (?:dropping|skipping|losing|truncating|rejecting|missing)",
    ),
    phrase(
        Topic.MISSING,
        "time",
        rf"(?:{IS}|(?:comes?|coming|came|arrives?|arriving|lands?|loads?)(?: (?:back|through|in|out))?(?: as)?|now|"
        r"all|always|mostly|only)(?: \w+ly)? (?:nulls?|empty|blank|missing|incomplete|partial|zeros?|absent|lost|"
        r"unpopulated|truncated|dropped|skipped|rejected)|"
        rf"(?:null|empty|blank|missing|incomplete|gaps?){WORDS % 4} since|missing (?:\w+ )?{DATA}|"
        rf"{DATA}{WORDS % 3} missing\W*$|(?:drops|skips|loses|omits|dropping|skipping|losing) \S+",
    ),
    phrase(
        Topic.DUPLICATES,
        "time",
        rf"{IS} (?:duplicated|doubled|double.counted)|"
        rf"(?:loaded|ran|sent|counted|ingested|written|appears?|inserted|delivered|replayed){WORDS % 3} twice|"
        r"(?:contains?|has|have|creat\w+|produc\w+|caus\w+|writ\w+|emit\w*|introduc\w+|seeing|left) duplicate[sd]?|"
        r"double.count\w+|fans? out",
    ),
    phrase(
        Topic.WRONG,
        "time",
        rf"{IS} (?:wrong|incorrect|corrupt(?:ed)?|garbled|inflated|understated|overstated|unreliable|swapped|shifted|"
        r"malformed|off by|\S+ too (?:high|low|large|small|big))|do not (?:trust|rely on)|"
        r"no longer (?:\w+s|match|join|exist)",
        is_denial=False,
    ),
    phrase(
        Topic.WRONG,
        "nothing",
        r"(?:known|open|ongoing) (?:issue|bug|problem)s? ?[:,-](?! ?(?:none|no|n/a)\b)|"
        rf"(?:a|the) (?:bug|regression|bad deploy) in (?:\S+ ){{0,3}}{MACHINE}",
    ),
    phrase(Topic.HALTED, "nothing", rf"(?:broke|has broken|killed|blocked) (?:the|our) (?:\w+ )?{MACHINE}"),
    phrase(Topic.HALTED, "nothing", r"(?:is|are) in a (?:restart|crash) ?loop|no eta|not being (?:replicat|sync)ed"),
    phrase(Topic.HALTED, "nothing", rf"^\W*{MACHINE} (?:blocked|on hold|halted)|ran out of (?:credits|quota)"),
    phrase(Topic.HALTED, "nothing", rf"{MACHINE} (?:was|were|got|has been) (?:cancell?ed|rolled back|aborted)"),
    phrase(Topic.PAUSED, "subject", r"left (?:paused|disabled|off)"),
    phrase(Topic.ACCESS, "nothing", rf"{MACHINE} (?:user|account|role) (?:was|got) (?:removed|deleted|locked)"),
    phrase(Topic.UNADAPTED, "nothing", rf"{MACHINE} does not (?:yet )?(?:handle|parse|understand|recogni[sz]e)"),
    phrase(
        Topic.CHANGED, "time", rf"(?:now|started|began){WORDS % 9} (?:instead of|rather than|not in)|breaking change"
    ),
    phrase(Topic.CHANGED, "date", r"(?:drop|truncate) (?:table|view)|alter table \S+ (?:drop|rename|alter)"),
    phrase(
        Topic.CHANGED,
        "date",
        rf"{CHANGED}|(?:migration|cutover)(?= (?:note|on|to|from|of|was|ran|\d)|:)|now (?:\w+s|in)",
    ),
)
