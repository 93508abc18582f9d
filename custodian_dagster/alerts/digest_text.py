"""A digest as plain text, as HTML, and as the mail that holds both."""

from collections.abc import Iterator
from datetime import datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, make_msgid, parseaddr
from html import escape

from custodian_dagster.alerts.digests import PARTS, Digest, Item
from custodian_dagster.model.text import moment, one_line, shorten

MAILED_ITEMS = 50
"""In each part. Mail programs clip a longer message."""

_COLOURS = {"critical": "#b42318", "warning": "#b54708", "info": "#667085"}


def subject(digest: Digest) -> str:
    # An encoded word in a name would be decoded, line breaks and all.
    name = shorten(one_line(digest.name), 60).replace("=?", "= ?")
    return f"Custodian, for {name}: {digest.summary}"


def _parts(digest: Digest, limit: int | None) -> Iterator[tuple[str, list[Item], str]]:
    """Each heading, its items, and the line about those left out."""
    for part in PARTS:
        if items := [item for item in digest.items if item.part == part]:
            more = len(items) - len(items[:limit])
            yield f"{part} ({len(items):,})", items[:limit], f"And {more:,} more, in the report." if more else ""


def _lines(item: Item) -> list[tuple[str, str]]:
    pairs = [*item.facts, ("Next step", item.next_step)]
    return [(one_line(label), shorten(one_line(text), 600)) for label, text in pairs if text]


def _opening(digest: Digest) -> str:
    return f"{digest.summary}, as of {moment(digest.as_of)}. {digest.caveat}".strip()


def _gain(digest: Digest) -> str:
    return f"Dead tables of all owners. {digest.gain}"


def digest_body(digest: Digest, limit: int | None = None) -> str:
    lines = []
    for heading, items, more in _parts(digest, limit):
        lines += ["", heading]
        for item in items:
            lines.append(f"- [{item.severity}] {one_line(item.title)}")
            lines += [f"    {label}: {text}" for label, text in _lines(item)]
            lines += [f"    {item.url}"] if item.url else []
        lines += [more] if more else []
    lines += ["", _gain(digest)] if digest.gain else []
    return "\n".join(lines[1:])


def digest_html(digest: Digest, limit: int | None = None) -> str:
    """Styles are inline, since mail programs drop a style sheet."""
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(subject(digest))}</title>',
        '<body style="font:15px/1.45 system-ui,sans-serif;max-width:46em;margin:1.5em auto;padding:0 1em">',
        f'<h1 style="font-size:1.4em;margin:0">{escape(digest.name)}</h1><p>{escape(_opening(digest))}</p>',
    ]
    for heading, items, more in _parts(digest, limit):
        parts += [f'<h2 style="font-size:1.1em;margin-top:1.6em">{heading}</h2>', *map(_item_html, items)]
        parts += [f"<p>{more}</p>"] if more else []
    parts += [f"<p>{escape(_gain(digest))}</p>"] if digest.gain else []
    return "\n".join([*parts, "</body></html>"])


def _item_html(item: Item) -> str:
    title, colour = escape(one_line(item.title)), _COLOURS[item.severity]
    title = f'<a href="{escape(item.url)}">{title}</a>' if item.url else title
    facts = "".join(f"<br><b>{escape(label)}:</b> {escape(text)}" for label, text in _lines(item))
    return (
        f'<p style="border-left:4px solid {colour};padding-left:.8em;overflow-wrap:anywhere"><b>{title}</b> '
        f'<span style="color:{colour}">{item.severity}</span>{facts}</p>'
    )


def digest_mail(digest: Digest, sender: str, now: datetime) -> EmailMessage:
    message = EmailMessage(SMTP.clone(cte_type="7bit"))
    message["From"], message["To"], message["Subject"] = sender, ", ".join(digest.addresses), subject(digest)
    message["Date"] = format_datetime(now)
    message["Message-ID"] = make_msgid(domain=parseaddr(sender)[1].rpartition("@")[2])
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(f"{digest.name}\n{_opening(digest)}\n\n{digest_body(digest, MAILED_ITEMS)}\n")
    message.add_alternative(digest_html(digest, MAILED_ITEMS), subtype="html")
    return message
