"""People's decisions on tables, the notice that follows an approval, and what the decisions teach."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from custodian_dagster.model.text import counted
from custodian_dagster.model.times import day
from custodian_dagster.model.urns import decoded


class Choice(StrEnum):
    APPROVED = "approved"
    REJECTED = "rejected"
    RESTORED = "restored"
    WITHDRAWN = "withdrawn"
    """A rejection or a restore that was taken back."""


@dataclass(frozen=True, slots=True)
class Decision:
    choice: Choice
    urns: tuple[str, ...]
    """The table and its siblings, the warehouse's first."""
    actor: str
    at: datetime
    until: datetime | None = None
    """For an approval, the removal date. For a rejection or a restore, the end of the reprieve."""
    why: str = ""
    replacement: str | None = None
    score: float | None = None
    """As it was when the table was proposed. None if it was no candidate, so that the decision teaches nothing."""
    signals: Mapping[str, bool | None] = field(default_factory=dict)
    displaced: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By urn, a lifted deprecation with a person's note that the approval wrote over. A restore puts it back."""
    size_bytes: int | None = None
    """For an approval, the table's size then."""

    @property
    def table(self) -> str:
        return self.urns[0]

    @property
    def by(self) -> str:
        return user_name(self.actor)

    def keeps(self, now: datetime) -> bool:
        return self.choice in (Choice.REJECTED, Choice.RESTORED) and self.until is not None and now < self.until

    @property
    def sentence(self) -> str:
        until = day(self.until) if self.until else ""
        said = {
            Choice.APPROVED: f"Approved by {self.by} on {day(self.at)}, for removal on {until}",
            Choice.REJECTED: f"Kept by {self.by} on {day(self.at)}, until {until}",
            Choice.RESTORED: f"Restored by {self.by} on {day(self.at)}, and kept until {until}",
            Choice.WITHDRAWN: f"The decision to keep it was withdrawn by {self.by} on {day(self.at)}",
        }[self.choice]
        return f"{said}: {self.why.rstrip('.')}." if self.why else f"{said}."


def user_name(actor: str) -> str:
    return decoded(actor.split(":", 3)[-1]) or "an unnamed account"


class NoticeState(StrEnum):
    DISTURBED = "DISTURBED"
    """Something read it, or depends on it."""
    HELD = "HELD"
    """A hold or a decision to keep it has come since."""
    INTERRUPTED = "INTERRUPTED"
    """The deprecation is missing from the table or a sibling."""
    CLEAR = "CLEAR"
    """The notice is over, and usage was observed and zero throughout."""
    UNOBSERVED = "UNOBSERVED"
    """The notice is over, and nothing shows that it was quiet."""
    RUNNING = "RUNNING"
    TAKEN_OVER = "TAKEN_OVER"
    """Someone changed the deprecation, so it is theirs now."""


@dataclass(frozen=True, slots=True)
class Notice:
    """One table that a person retired through Custodian."""

    urn: str
    name: str
    state: NoticeState
    detail: str
    """Why it is in this state, in sentences."""
    approver: str
    """An urn."""
    approved_at: datetime
    removal_at: datetime
    consumers: tuple[str, ...] = ()
    size_bytes: int | None = None
    drop_statement: str | None = None
    """Text for a person to run. Only when the state is CLEAR, and only for a warehouse table or view."""


@dataclass(frozen=True, slots=True)
class Share:
    label: str
    approved: int
    decided: int

    @property
    def text(self) -> str:
        return f"{self.approved:,} of {self.decided:,} ({self.approved / self.decided:.0%})" if self.decided else "none"


@dataclass(frozen=True, slots=True)
class Suggestion:
    settings: Mapping[str, float]
    """New values by dotted key, such as `sweep.threshold`. Only a person puts them in the settings."""
    why: str

    @property
    def text(self) -> str:
        return f"Consider {', '.join(f'{key}: {value:g}' for key, value in self.settings.items())}. {self.why}"


@dataclass(frozen=True, slots=True)
class Lessons:
    """Each decided table counts once, by its latest decision. A restore is a no."""

    approved: int = 0
    decided: int = 0
    by_score: tuple[Share, ...] = ()
    by_signal: tuple[Share, ...] = ()
    suggestions: tuple[Suggestion, ...] = ()
    wanting: int = 0
    """How many more decisions are needed before anything is suggested."""

    @property
    def headline(self) -> str:
        if not self.decided:
            return "No candidate has been approved or rejected yet."
        told = f"People approved {self.approved:,} of {counted(self.decided, 'decided candidate')}."
        if self.wanting:
            return f"{told} Suggestions begin after {self.wanting:,} more."
        return told if self.suggestions else f"{told} Nothing in that calls for another threshold or other weights."
