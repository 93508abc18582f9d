"""The vocabulary from which the phrases and signs of a note are built."""

import re
from typing import NamedTuple

from custodian_dagster.model.investigation import Topic


def any_of(words: str) -> str:
    return f"(?:{'|'.join(word.replace('_', ' ') for word in words.split())})"


def pattern(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{text})(?!\w)")


MACHINE = any_of(
    r"extract(?:or|ion)?s? loaders? loads? loading jobs? pipelines? syncs? feeds? connectors? exports? exporters? "
    r"imports? importers? ingest(?:ion|or)? etl elt dags? cron replication replicas? cdc refresh(?:es)? tasks? "
    r"scripts? streams? consumers? producers? uploads? apis? endpoints? schedulers? schedules? workers? scrapers? "
    r"crawlers? webhooks? builds? parsers? mappings? transforms? transformations? joins? merge dedup\w* collectors? "
    r"tracker tracking sdk integration sftp ftp bucket broker fivetran airbyte stitch airflow kafka debezium "
    r"snowpipe dbt spark lambda batch runs? quer(?:y|ies) process writer publisher logic filter copy puller snippet "
    r"watermark checkpoint firewall connection procedure notebook workflow reprocessing backfill agent daemon "
    r"re-?sync reload pull poller sink tap cronjob dms glue meltano matillion informatica dagster prefect"
)
DATA = any_of(
    r"data tables? views? datasets? models? rows? records? columns? fields? values? partitions? files? snapshots? "
    r"events? numbers figures totals? amounts? counts? timestamps? ids? keys? schema source upstream vendor "
    r"supplier provider partner"
)
SECRET = any_of(
    r"credentials? creds o?auth login tokens? passwords? secrets? certificates? certs? (?:api|ssh|access)_keys? "
    r"permissions? grants? service_accounts? licen[cs]e quota"
)
ADVERBS = r"(?: (?:\w+ly|still|now|all|also|just|again|already|since|then|always|often|been|being)){0,3}"
IS = any_of("is are was were been has_been have_been remains? stays? went got gets? seems? looks? appears?") + ADVERBS
FLOW = any_of(
    "load sync updat refresh receiv send writ run runn arriv land deliver publish emit ingest populat work replicat "
    "pull fetch export import flow com produc captur process fir stream upload collect provid suppl report includ "
    "track record fill map pars match pick gett get shar"
)
FLOWS = rf"(?:{FLOW}(?:e|es|s|ed|ing|ied|ies|y|ped)?|sent|written|ran|fed|rebuilt|built|maintained|succeeded)"
ADAPTED = any_of(
    "updated migrated changed switched repointed re-pointed adapted adjusted moved ported reconfigured redeployed "
    "re-enabled restarted backfilled fixed patched renewed pointed converted told turned_back_on caught_up"
)
OLD = any_of("old legacy previous former deprecated retired decommissioned original outdated wrong v1")
CHANGED = any_of(
    "renamed migrated switched changed moved dropped removed replaced upgraded cut_over retyped split repointed "
    "rewritten rewrote redefined altered decommissioned retired sunset swapped truncated deleted overwritten rotated "
    "overwrote purged wiped restructured reset deployed repurposed introduced relocated"
    " regenerated re-?keyed renumbered reformatted refactored consolidated discontinued"
)
OFF = any_of(
    "paused disabled suspended halted stopped deactivated unscheduled on_hold commented_out "
    "(?:turned|switched|shut)_(?:off|down)"
)
FAILING = any_of(
    r"broken busted borked failing failed down stuck stalled stale frozen dead wedged hung hanging crashing erroring "
    r"timing_out offline lagging flaky red blocked locked_out oom\w* in_(?:an?_)?(?:failed|error|bad)_state"
)
UNIT = any_of(
    r"utc gmt [pemc][sd]t ces?t [bij]st local_time pacific eastern cents dollars euros pence pounds usd eur gbp "
    r"(?:minor|major)_units micros (?:milli|micro|nano)?seconds ms millis minutes (?:kilo)?grams kg lbs miles km "
    r"(?:kilo)?met(?:er|re)s celsius fahrenheit percent(?:age)? fraction epoch strings? varchar int(?:eger)?s? "
    r"bigint float decimal numeric boolean uuids? json array"
)
STRUCTURE = (
    r"(?:columns?|fields?|schema|(?:data ?)?type|grain|units?|time ?zone|format|delimiter|encoding|header|enum|"
    r"primary key|endpoint|\w+_\w+)"
)
_SYSTEM = any_of(
    r"upstream vendor supplier provider partner source backend host server cluster database db disk slot warehouse "
    r"config\w* deploy(?:ment)? release upgrade migration cutover failover rollout patch pr version v\d+ sheet "
    r"spreadsheet folder prefix topic queue payload template offsets? cursor shards? history calls"
)
PLUMBING = rf"(?:{MACHINE}|{_SYSTEM})"
"""What data is moved by, as opposed to what it is about."""
OPENING = r"(?:^|(?<=[:,\]] ))"
"""Where a terse remark can begin."""
WHY_OR_WHEN = (
    r"(?:since|until|till|pending|while|during the|due to|because|as of|again|for now|(?:on )?\w+day|today|\d)"
)
ENDING = rf"(?=[,.:!(]| \(|$| {WHY_OR_WHEN})"
"""Where it can end. A noun after the same words would make them a description: "failed payments"."""
TICKET = r"(?!(?:iso|sha|utf|covid|rfc|icd|crc|aes|base|top|tier|day|gpt|form)-)[a-z]{2,10}-\d{2,}"
WORDS = r"(?: \S+){0,%d}?"


class Phrase(NamedTuple):
    pattern: re.Pattern[str]
    topic: Topic
    needs: str
    """What else its sentence must hold: `nothing`, `subject` (something that moves data, or a time), `time` or
    `date`. The vaguer the phrase, the more it needs."""
    is_denial: bool = False
    """It holds its own "not", so one before it cancels nothing."""


def phrase(topic: Topic, needs: str, text: str, *, is_denial: bool = False) -> Phrase:
    return Phrase(pattern(text), topic, needs, is_denial)
