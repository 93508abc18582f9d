"""Whether a name or a description calls its own table obsolete. One about obsolete things does not."""

import re
from collections.abc import Container

_MARK = r"old|bak|bkp|bck|backup|deprecated|obsolete|unused|tmp|delete_?me|to_?delete|to_?drop|do_not_use"
_VERSION = r"(?:[_-]*v?\d[\d_-]*)?"
_MARKED_NAME = re.compile(rf".+[_-](?:{_MARK}){_VERSION}|(?:zz+|tmp|bak|deprecated|obsolete|to_?delete)[_-].+")
# `ad_copy`, `backup_jobs` and `temp_readings` are ordinary tables, unless `ad`, `jobs` or `readings` is beside them.
_NAMED_AFTER = re.compile(rf"(.+?)[_-]+(?:copy|temp){_VERSION}|(?:old|backup|temp|copy_of)[_-]+(.+)")
_CLAUSES = re.compile(r"[.,;:!()\[\]*\n\u2013\u2014]| - ")
_SELF = r"(?:table|view|model|dataset|copy|version|backup|export)"
_SAYS_SO = re.compile(
    rf"(?:(?:this {_SELF}|the {_SELF}|this|it) (?:is|was|has been) )?(?:now |an? |the )?(?:"
    rf"(?:deprecated|obsolete|unused|abandoned|retired|decommissioned|outdated|leftover)"
    rf"(?:$| {_SELF}\b| (?:since|as of|in favou?r|on|and|use|see)\b)"
    r"|(?:old|legacy|temporary|one-off|stale) (?:copy|version|backup|table|snapshot)\b"
    r"|(?:backup|back-up) (?:copy|of)\b|left ?over from\b"
    r"|no longer (?:used|in use|needed|maintained|updated|loaded|built)\b"
    r"|not (?:used|in use|needed)(?:$| any ?(?:more|longer)\b)"
    r"|(?:please )?(?:do not|don't) use(?: it| this(?: \w+)?)?(?: any ?more)?$"
    r"|(?:replaced|superseded) by\b"
    r"|(?:to be|can be|will be|safe to) (?:deleted?|drop(?:ped)?|removed?)$"
    r")"
)


def name_is_obsolete(name: str, neighbours: Container[str]) -> bool:
    """`neighbours` are the bare names of other tables, in lower case."""
    bare = name.rpartition(".")[2].casefold()
    if named_after := _NAMED_AFTER.fullmatch(bare):
        return (named_after[1] or named_after[2]) in neighbours
    return bool(_MARKED_NAME.fullmatch(bare))


def obsolete_words(description: str) -> str | None:
    """The clause that says so."""
    clauses = (" ".join(clause.split()) for clause in _CLAUSES.split(description[:2000]))
    return next((clause for clause in clauses if _SAYS_SO.match(clause.casefold())), None)
