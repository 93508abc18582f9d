"""Playing healthy days and breakages on any team, and judging what Slack was sent."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.drill.team import Team
from custodian_dagster.detectors.registry import all_detectors
from tests.support.slack import Posted

Step = Callable[[Team], object]
Runs = Sequence[tuple[int, str]]
"""Each run's hour and its detectors. Empty for all."""

DAILY, HOURLY = (6, ""), (7, "freshness")
_BEFORE_THE_NEXT_LOAD = (25, "freshness")
_ON_FAILURE = (4, ",".join(name for name, each in all_detectors().items() if each.wakes_on.on_failure))


@dataclass(frozen=True)
class Breakage:
    name: str
    days: Sequence[Step]
    """What happens on each broken night in place of the ordinary load."""
    mend: Step
    """What the team does before the next ordinary load."""
    alerts: Sequence[Sequence[str]]
    """For each alert that is due: its table, which its title must begin with, and then what it must say."""


@dataclass(frozen=True)
class Score:
    breakage: Breakage
    alerts: list[Posted]
    afterwards: list[Posted]

    @property
    def is_right(self) -> bool:
        due = self.breakage.alerts
        told = len(self.alerts) == len(due) and all(any(_says(post, *each) for post in self.alerts) for each in due)
        return told and len(self.afterwards) == len(due) == self.recoveries

    @property
    def recoveries(self) -> int:
        return sum(post.title.startswith("Resolved: ") for post in self.afterwards)


def _says(post: Posted, table: str, *words: str) -> bool:
    subject = post.title.split()[0].rstrip(":")
    return subject.endswith(f".{table}") and all(word in post.text.replace("\N{SOFT HYPHEN}", "") for word in words)


def day(team: Team, night: Step, runs: Runs = (DAILY,)) -> list[Posted]:
    team.next_day()
    night(team)
    failed = team.failed
    team.build()
    woken = [_ON_FAILURE] if team.failed != failed else []
    posts = [post for hour, only in (*woken, *runs) for post in team.run(hour, only)]
    for post in posts:
        print(f"\n{team.today}, {team.warehouse.engine}\n{post.text}", file=sys.stderr, flush=True)
    return posts


def healthy_days(team: Team, load: Step, days: int) -> list[Posted]:
    """The first of each weekday also has the hourly run that finds the data at its oldest."""
    runs = ([DAILY, _BEFORE_THE_NEXT_LOAD] if number < 7 else [DAILY] for number in range(days))
    return [post for each in runs for post in day(team, load, each)]


def play(team: Team, breakage: Breakage, load: Step) -> Score:
    """The broken days, the day of the repair, and an ordinary day on which nothing more may be said."""
    print(f"\n=== {breakage.name}", file=sys.stderr, flush=True)
    alerts = [post for night in breakage.days for post in day(team, night, [DAILY, HOURLY])]
    return Score(breakage, alerts, day(team, lambda team: (breakage.mend(team), load(team))) + day(team, load))
