"""Alerts as Block Kit messages that stay within Slack's limits, with the catalogue's text kept inert."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from custodian_dagster.alerts.ledger import Alert
from custodian_dagster.model.closings import Ending
from custodian_dagster.model.findings import Severity
from custodian_dagster.model.text import counted, moment, one_line
from custodian_dagster.render.commands import program, with_program
from custodian_dagster.render.links import dagster_run_url, datahub_url
from custodian_dagster.settings import Settings

Message = dict[str, Any]

# Slack allows 3,000 characters in a block and 50 blocks, but refuses a message whose blocks add up to about 13,000.
_BLOCK = 3000
_FACTS = 5000
_FACT = 700
_TITLE = 250
_LONGEST_URL = 900
_DIGEST_LINES = 20
_ICONS = {
    Severity.CRITICAL: ":red_circle:",
    Severity.WARNING: ":large_yellow_circle:",
    Severity.INFO: ":large_blue_circle:",
}
_RESOLVED, _CLOSED = ":white_check_mark:", ":white_circle:"
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# Slack has no escape for emphasis. A mark that follows a soft hyphen, which is not drawn, starts and ends none.
_EMPHASIS = re.compile(r"(?<!\w)[_~](?=\S)|\*|`{3,}")
_SOFT_HYPHEN = "\u00ad"


def slack_text(text: str, limit: int = _FACT) -> str:
    """One line that can mention nobody and link nowhere, of at most `limit` UTF-16 units once escaped."""
    line = _EMPHASIS.sub(lambda mark: _SOFT_HYPHEN + _SOFT_HYPHEN.join(mark.group()), one_line(text[: limit * 2]))
    kept: list[str] = []
    room = limit - 1
    for char in line:
        piece = _ESCAPES.get(char, char)
        if (room := room - _length(piece)) < 0:
            return "".join(kept) + "…"
        kept.append(piece)
    return "".join(kept) + ("…" if len(text) > limit * 2 else "")


def alert_message(alert: Alert, settings: Settings) -> Message:
    title = slack_text(alert.headline, _TITLE)
    opening = [f"{_icon(alert)} *{title}*", *([slack_text(alert.text)] if alert.text else [])]
    # Each fact gets a share of the room, so that a long list never pushes out the owner after it.
    facts = [(label, text) for label, text in alert.facts if text]
    facts = facts if len(facts) <= 30 else [*facts[:27], *facts[-3:]]
    share = min(_FACT, _FACTS // max(len(facts), 1))
    lines = [f"*{slack_text(label, 60)}:* {slack_text(text, share)}" for label, text in facts]
    if alert.next_step:
        lines.append(f"*Next step:* {slack_text(with_program(alert.next_step, program(settings)))}")
    footer = [moment(alert.time), *_links(alert, settings)]
    return _message(
        title, ["\n".join(opening), *_packed(lines)], footer if alert.resolved else [alert.severity, *footer]
    )


def digest_message(alerts: Sequence[Alert], settings: Settings) -> Message:
    """The worst first. A cause that came and went is listed once, as it now stands."""
    latest = {alert.key: alert for alert in alerts}.values()
    new = sorted((each for each in latest if not each.resolved), key=lambda each: (-each.severity.rank, bool(each.urn)))
    resolved = [each for each in latest if each.resolved]
    counts = [counted(len(new), "new problem")] if new else []
    ends = Counter("resolved" if each.ending is Ending.RECOVERED else "closed" for each in resolved)
    counts += [f"{ends[word]:,} {word}" for word in ("resolved", "closed") if ends[word]]
    title = f"Custodian: {', '.join(counts)}"
    lines: list[str] = []
    for alert in [*new, *resolved][:_DIGEST_LINES]:
        line = _digest_line(alert, settings)
        if sum(map(_length, lines)) + _length(line) > _FACTS + _BLOCK:
            break
        lines.append(line)
    if more := len(latest) - len(lines):
        lines.append(f"…and {more:,} more. The run's `findings` lists all that are open.")
    footer = [moment(alerts[-1].time), _dagster_link(alerts[-1], settings)]
    return _message(title, [f"*{title}*", *_packed(lines)], footer)


def without_blocks(message: Message) -> Message:
    """The same as text alone, for when Slack will not take the blocks."""
    texts = [(block.get("text") or block["elements"][0])["text"] for block in message["blocks"]]
    kept = {key: value for key, value in message.items() if key != "blocks"}
    # Left to itself, Slack makes links of the bare addresses in a message's text.
    return {**kept, "text": "\n".join(texts), "parse": "none"}


def _digest_line(alert: Alert, settings: Settings) -> str:
    title, facts = slack_text(alert.headline, 150), dict(alert.facts)
    details = [slack_text(facts[label], 120) for label in ("Why", "Owner") if facts.get(label)]
    url = datahub_url(settings, alert.urn)
    details += [f"<{url}|DataHub>"] if url and len(url) <= _LONGEST_URL else []
    return " · ".join([f"{_icon(alert)} {title}", *details])


def _icon(alert: Alert) -> str:
    if alert.resolved:
        return _RESOLVED if alert.ending is Ending.RECOVERED else _CLOSED
    return _ICONS[alert.severity]


def _links(alert: Alert, settings: Settings) -> list[str]:
    url = datahub_url(settings, alert.urn)
    return [_dagster_link(alert, settings), *([f"<{url}|Open in DataHub>"] if url and len(url) <= _LONGEST_URL else [])]


def _dagster_link(alert: Alert, settings: Settings) -> str:
    return f"<{dagster_run_url(settings, alert.run_id or '')}|Open in Dagster>"


def _length(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def _packed(lines: list[str]) -> list[str]:
    """The lines in as few blocks as hold them."""
    blocks: list[str] = []
    for line in lines:
        if blocks and _length(blocks[-1]) + _length(line) < _BLOCK:
            blocks[-1] += f"\n{line}"
        else:
            blocks.append(line)
    return blocks


def _message(notification: str, sections: list[str], footer: list[str]) -> Message:
    # Without `verbatim`, Slack makes mentions and links out of plain text.
    def mrkdwn(text: str) -> Message:
        return {"type": "mrkdwn", "text": text, "verbatim": True}

    blocks: list[Message] = [{"type": "section", "text": mrkdwn(text)} for text in sections]
    blocks.append({"type": "context", "elements": [mrkdwn(" · ".join(footer))]})
    return {"text": notification, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}
