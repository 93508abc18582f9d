"""How each table stands with one detector, and how a new result changes that. Only what was judged changes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from custodian_dagster.model.damage import Harm
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding, Judgement, Severity
from custodian_dagster.model.labels import own_urn
from custodian_dagster.model.looks import Look, Seen
from custodian_dagster.model.times import is_ahead

_ECHO = "echo"


class Fault(Struct, frozen=True, omit_defaults=True):
    """A finding, or the echo of one. One that is only `info` proposes to retire the table."""

    key: str
    """The urn that its incident has or would have."""
    cause: str
    """Empty for one that is known only from its incident."""
    title: str
    severity: Severity
    since: datetime
    seen_at: datetime
    decided_until: datetime
    """That of the last result that found it. Later ones that could not look must not undo a decision."""
    owners: tuple[str, ...] = ()
    next_step: str = ""
    echo_of: str | None = None
    snoozed_until: datetime | None = None
    is_incident: bool = False
    is_written: bool = False
    is_failed_build: bool = False

    @property
    def is_problem(self) -> bool:
        return self.severity is not Severity.INFO

    @property
    def is_plain_echo(self) -> bool:
        """The same harm as its root's, of which its detector makes no finding."""
        return self.cause == _ECHO


class Stamp(Struct, frozen=True):
    as_of: datetime | None
    decided_until: datetime
    """On the real clock. It knows of every decision that people made before this."""

    def is_later_than(self, other: "Stamp") -> bool:
        """A time that has not come yet was given by a wrong clock, and counts for nothing."""
        times = ((self.as_of, other.as_of), (self.decided_until, other.decided_until))
        return any(ours and theirs and ours > theirs and not is_ahead(ours) for ours, theirs in times)


class Standing(Struct, frozen=True, omit_defaults=True):
    stamp: Stamp
    look: Look | None = None
    faults: tuple[Fault, ...] = ()


def stamp_of(judgement: Judgement) -> Stamp:
    return Stamp(judgement.as_of, judgement.decided_until or judgement.started_at or judgement.as_of)


class Update:
    """One result of one detector. `findings` are those that count, and `scope` is None for a run that has none."""

    def __init__(
        self,
        judgement: Judgement,
        findings: Iterable[Finding],
        looks: Iterable[Look],
        estate: Estate,
        scope: frozenset[str] | None,
        name_owners: Callable[[Sequence[str]], tuple[str, ...]],
        *,
        is_written: bool,
    ) -> None:
        self._judgement, self._estate, self._scope, self._is_written = judgement, estate, scope, is_written
        self._stamp, self._is_whole, self._name_owners = stamp_of(judgement), estate.coverage.complete, name_owners
        primary = estate.lineage.primary
        self._looks = {primary(look.urn): look for look in looks if scope is None or look.urn in scope}
        self._found: dict[str, list[Fault]] = defaultdict(list)
        for finding in findings:
            self._found[primary(finding.urn or "")].append(self._fault(finding))
        for urn, look in self._looks.items():
            if look.root:
                self._found[urn].append(self._echo(urn, look))
        self._places = {fault.key: urn for urn, faults in self._found.items() for fault in faults}

    @property
    def tables(self) -> set[str]:
        """Those that it has looked at, or found something on."""
        return {*self._looks, *self._found}

    def applied_to(self, before: Mapping[str, Standing]) -> dict[str, Standing]:
        """By the urn that stands for each table. A table of which nothing is known has no entry."""
        known = self._by_table(before)
        after = {urn: self._next(urn, known.get(urn)) for urn in self.tables.union(known)}
        return {urn: each for urn, each in after.items() if each and (each.look or each.faults)}

    def _by_table(self, before: Mapping[str, Standing]) -> dict[str, Standing]:
        """A table that gains a sibling may come to go by another urn."""
        tables: dict[str, Standing] = {}
        for urn, each in before.items():
            twin = tables.get(table := self._estate.lineage.primary(urn))
            tables[table] = replace(twin, faults=(*twin.faults, *each.faults)) if twin else each
        return tables

    def _next(self, urn: str, old: Standing | None) -> Standing | None:
        look, found = self._looks.get(urn), self._found.get(urn, [])
        if old is None:
            return Standing(self._stamp, look, tuple(found))
        if old.stamp.is_later_than(self._stamp):
            return old
        if self._is_whole and not self._estate.lineage.is_live(urn):
            return None
        is_covered = self._is_whole and (self._scope is None or urn in self._scope)
        if not (is_covered or look or found or urn in self._judgement.judged):
            return old
        earlier = {fault.key: fault for fault in old.faults}
        lasting = [each for each in old.faults if each.key not in self._places]
        return Standing(
            self._stamp,
            look if look or is_covered else old.look,
            (
                *(_continued(earlier.get(each.key), each) for each in found),
                *(each for each in lasting if not self._is_over(each, urn, look, is_covered)),
            ),
        )

    def _is_over(self, fault: Fault, urn: str, look: Look | None, is_covered: bool) -> bool:
        """As its incident would close. A dry run keeps no record to close one by, so a clean look does too."""
        judgement, siblings = self._judgement, self._estate.lineage.siblings(urn)
        cause = fault.cause or self._causes.get(fault.key, "")
        if any(judgement.closing(member, cause) for member in siblings):
            return True
        if not is_covered or (fault.is_incident and fault.is_written and urn in judgement.undecided):
            return False
        if look:
            return look.seen is Seen.PASSED or (look.seen is Seen.FAILED and fault.is_plain_echo)
        if self._estate.coverage.merged:
            return False
        # With no look, its rule is gone, unless the run has said that it could not read something.
        return not (fault.is_incident and (fault.is_written or judgement.notices))

    @cached_property
    def _causes(self) -> dict[str, str]:
        return {own_urn("incident", self._judgement.detector, cause): cause for cause in self._judgement.closings}

    def _fault(self, finding: Finding) -> Fault:
        damage, as_of = finding.damage, self._judgement.as_of
        return Fault(
            finding.incident_urn,
            finding.cause,
            finding.short_title or finding.title,
            finding.severity,
            min((damage and damage.by) or as_of, as_of),
            as_of,
            self._stamp.decided_until,
            self._name_owners(finding.owners),
            finding.next_step,
            snoozed_until=finding.snoozed_until,
            is_incident=bool(finding.incident_type),
            is_written=self._is_written,
            is_failed_build=bool(damage and damage.harms == (Harm.NOT_BUILT,) and not damage.is_test),
        )

    def _echo(self, urn: str, look: Look) -> Fault:
        estate, as_of, root = self._estate, self._judgement.as_of, look.root or ""
        return Fault(
            own_urn("incident", self._judgement.detector, _ECHO, urn),
            _ECHO,
            f"{estate.name(urn)}: {look.detail}",
            Severity.WARNING,
            as_of,
            as_of,
            self._stamp.decided_until,
            self._name_owners(estate.owners(urn)),
            f"It began at {estate.name(root)}. Once that is mended, build this table again.",
            echo_of=root,
        )


def _continued(old: Fault | None, new: Fault) -> Fault:
    """What explains it stands until the run's findings are folded again."""
    if old is None:
        return new
    is_written = old.is_written or new.is_written
    return replace(new, since=min(old.since, new.since), echo_of=new.echo_of or old.echo_of, is_written=is_written)
