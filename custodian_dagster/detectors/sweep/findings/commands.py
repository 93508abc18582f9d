"""The commands for a decision, whole, so that a person can copy one and run it."""

from collections.abc import Sequence

from custodian_dagster.model.estate import Estate

_MOST_NAMED = 10


def command(verb: str, estate: Estate, urns: Sequence[str]) -> str:
    why = " --why 'Still needed'" if verb == "reject" else ""
    return f'`custodian {verb} {" ".join(map(estate.argument, urns[:_MOST_NAMED]))} --by "$(whoami)"{why}`'


def retire_or_keep(estate: Estate, urns: Sequence[str]) -> str:
    them = "it" if len(urns) == 1 else "them" if len(urns) <= _MOST_NAMED else f"the first {_MOST_NAMED}"
    return (
        f"Retire {them} with {command('approve', estate, urns)}, or keep {them} with {command('reject', estate, urns)}."
    )
