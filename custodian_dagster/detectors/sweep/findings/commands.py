"""The commands for a decision, whole, so that a person can copy one and run it."""

from collections.abc import Sequence

from custodian_dagster.model.estate import Estate

_MOST_NAMED = 10


def commands(estate: Estate, urns: Sequence[str]) -> dict[str, str]:
    whose = " ".join([*map(estate.argument, urns[:_MOST_NAMED]), '--by "$(whoami)"'])
    return {
        "approve": f"`custodian approve {whose}`",
        "reject": f"`custodian reject {whose} --why 'Still needed'`",
        "restore": f"`custodian restore {whose}`",
    }


def retire_or_keep(estate: Estate, urns: Sequence[str]) -> str:
    them = "it" if len(urns) == 1 else "them" if len(urns) <= _MOST_NAMED else f"the first {_MOST_NAMED}"
    return "Retire {them} with {approve}, or keep {them} with {reject}.".format(them=them, **commands(estate, urns))
