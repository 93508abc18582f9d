"""Answering for a table from the board, the index and people's decisions. It writes nothing and takes no census."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from typing import Literal, NamedTuple

from custodian_dagster.catalog.opening import open_catalog
from custodian_dagster.catalog.protocol import CatalogError, CatalogReader
from custodian_dagster.detection.recent_decisions import decisions_since
from custodian_dagster.detectors.sweep.model.labels import DEPRECATION_CANDIDATE
from custodian_dagster.model.entity import Deprecation
from custodian_dagster.model.estate import AmbiguousName, Estate, NoSuchEntity
from custodian_dagster.model.looks import Seen, Weight
from custodian_dagster.model.text import moment, one_line, sentences, shorten
from custodian_dagster.model.times import day
from custodian_dagster.model.urns import decoded, entity_type, short_name
from custodian_dagster.settings import Settings
from custodian_dagster.status.answers import Checked, Problem, TableStatus, Verdict
from custodian_dagster.status.board import Board
from custodian_dagster.status.decisions import Decisions, read_decisions, read_entities
from custodian_dagster.status.index import OTHER_TYPES, Node, TableIndex
from custodian_dagster.status.rules import Evidence, one_for_each_cause, verdict, weigh, weigh_inputs
from custodian_dagster.status.standing import Fault
from custodian_dagster.storage.state import StateStore

_EVER = datetime.min.replace(tzinfo=UTC)


class _Open(NamedTuple):
    node: Node
    hops: int
    detector: str
    fault: Fault


@contextmanager
def open_statuses(settings: Settings, *, ask_catalogue: bool = True) -> Iterator["Statuses"]:
    """Without the catalogue, snoozes and retirements are as the last run saw them."""
    with ExitStack() as stack:
        catalog = None
        if ask_catalogue and (settings.uses_server or settings.embedded_path.exists()):
            catalog = stack.enter_context(closing(open_catalog(settings)))
        statuses = Statuses(settings, catalog)
        stack.callback(statuses.close)
        yield statuses


class Statuses:
    """One view of the stored results, for any number of questions."""

    def __init__(self, settings: Settings, catalog: CatalogReader | None, now: datetime | None = None) -> None:
        self._settings, self._catalog, self._now = settings, catalog, now or datetime.now(UTC)
        self._state = StateStore(settings.storage_url)
        self._outage: list[str] = []
        self._board, self.index = self._open()
        self._troubled = self._board.troubled()
        self._decided = [each for each in decisions_since(self._state, _EVER) if not each.is_snooze]
        self._clean: set[int] = set()
        """Those with no problem on them or upstream."""

    def close(self) -> None:
        self._board.database.close()
        self.index.database.close()

    def of(self, name: str) -> TableStatus:
        """Raises `NoSuchEntity` for a name that fits nothing, or more than one."""
        index, urn = self._find(name.strip())
        node = index.of_urn(urn)
        assert node is not None
        found = [each for reached in index.upstream(node) for each in self._open_on(*reached)]
        decisions = self._read_decisions([node, *(each.node for each in found)], found)
        problems = self._problems(found, decisions)
        deprecation = _deprecation(node, decisions)
        evidence = self._evidence(index, node)
        status, reason = verdict(problems, self._doubt(index, node, decisions) or evidence.doubt)
        checked = sorted((check for check, _ in self._checks(node)), key=self._place)
        never = [each for each in self._board.header.checks if all(check.detector != each for check in checked)]
        retirement: Literal["proposed", "staged", "retired"] | None
        retirement = "retired" if deprecation else self._staging(node, decisions)
        return TableStatus(
            urn,
            node.name,
            status,
            reason,
            evidence.judged_at,
            problems,
            tuple(checked),
            tuple(never) if node.type == "dataset" else (),
            retirement,
            (*_retirement_notes(retirement, deprecation), *self.cautions),
        )

    def verdict_of(self, urn: str) -> Verdict | None:
        """The verdict alone, for many tables in turn: it looks no further than the nearest cause."""
        if (node := self.index.of_urn(urn)) is None:
            return None
        walked: list[int] = []
        found: list[_Open] = []
        for reached, hops in self.index.upstream(node, self._clean):
            walked.append(reached.id)
            found += (here := list(self._open_on(reached, hops)))
            if any(each.echo_of is None for each in self._problems(here, None)):
                break
        if not found:
            self._clean.update(walked)
        doubt = self._doubt(self.index, node, None) or self._evidence(self.index, node).doubt
        return verdict(self._problems(found, None)[:1], doubt)

    def open_problems(self) -> tuple[Problem, ...]:
        """One for each cause in the estate, the gravest first."""
        index = self.index if self.index.census.observed_at else self._looked_up(self._troubled)
        nodes = {node.id: node for urn in self._troubled if (node := index.of_urn(urn))}
        found = [each for node in nodes.values() for each in self._open_on(node, 0)]
        return tuple(
            sorted(
                self._problems(found, self._read_decisions(nodes.values(), found)),
                key=lambda each: (bool(each.snoozed_until), -each.severity.rank, each.since),
            )
        )

    @property
    def cautions(self) -> list[str]:
        """Why the stored results may not be the whole truth, whichever table is asked about."""
        observed_at, gaps = self.index.census.observed_at, self.index.census.gaps
        lines = [*self._outage]
        if observed_at is None:
            lines.append("No run's results are stored here, so only open incidents are known. Run `custodian run`.")
        elif gaps:
            lines.append(f"The last census was partial, so there is no all-clear. {sentences(list(gaps), 1)}")
        elif self._now - observed_at > self._settings.status.max_age:
            lines.append(f"The last census, which gives the lineage, is from {moment(observed_at)}.")
        return lines

    def _open(self) -> tuple[Board, TableIndex]:
        board, index = Board.open(self._settings), TableIndex.open(self._settings)
        if board and index:
            return board, index
        # It loads every detector and the whole census, which only an upgrade or a loss of state calls for.
        from custodian_dagster.status.recording import rebuilt_board, stored_census

        estate = stored_census(self._settings)
        index = index or TableIndex.of(self._settings, estate or Estate((), self._now), is_census=estate is not None)
        try:
            return board or rebuilt_board(self._settings, estate, self._catalog), index
        except CatalogError as error:
            self._do_without_catalogue(error)
            return rebuilt_board(self._settings, estate, None), index

    def _do_without_catalogue(self, error: CatalogError) -> None:
        self._catalog = None
        self._outage.append(f"The catalogue was not read, so snoozes and retirements are as of the last run. {error}")

    def _find(self, name: str) -> tuple[TableIndex, str]:
        """What no census has seen is looked up in the catalogue: by its urn, or by name if there is no census."""
        is_urn, has_census = name.startswith("urn:li:"), self.index.census.observed_at is not None
        if is_urn and self.index.of_urn(name):
            return self.index, name
        if is_urn:
            if not (index := self._looked_up([name])).of_urn(name):
                raise NoSuchEntity(f"{name} is not in the catalogue. Check its letter case and environment.")
            return index, name
        if not has_census and self._catalog is None:
            raise NoSuchEntity(f"No results are stored in {self._settings.storage_url}. Run `custodian run` first.")
        index = self.index if has_census else self._looked_up(self._urns_like(name))
        try:
            return index, index.resolve(name)
        except AmbiguousName:
            raise
        except NoSuchEntity as error:
            since = index.census.observed_at
            raise NoSuchEntity(f"{error} Names are those of {moment(since)}." if since else str(error)) from None

    def _urns_like(self, name: str) -> list[str]:
        assert self._catalog is not None
        ending = decoded(name).rpartition(".")[2].rpartition(":")[2].casefold()
        urns = chain.from_iterable(map(self._catalog.list_urns, ("dataset", "dashboard", "mlModel")))
        return [urn for urn in urns if ending in decoded(urn).casefold()]

    def _looked_up(self, urns: Iterable[str]) -> TableIndex:
        known = [urn for urn in urns if entity_type(urn) in ("dataset", *OTHER_TYPES)]
        entities = read_entities(self._catalog, known, "siblings") if self._catalog else {}
        twins = {twin for each in entities.values() for twin in each.siblings} - entities.keys()
        entities |= read_entities(self._catalog, twins, "siblings") if self._catalog and twins else {}
        return TableIndex.of(self._settings, Estate(tuple(entities.values()), self._now), is_census=False)

    def _open_on(self, node: Node, hops: int) -> Iterator[_Open]:
        for _, detector, standing in self._board.of_table(self._troubled.intersection(node.urns)):
            for fault in standing.faults:
                if fault.is_problem and not self._is_decided(detector, node, fault):
                    yield _Open(node, hops, detector, fault)

    def _is_decided(self, detector: str, node: Node, fault: Fault) -> bool:
        """Whether a person has accepted the change, or ruled on the table's retirement, since it was judged."""
        urns = {*node.urns, *([fault.echo_of] if fault.is_plain_echo else [])}
        return any(
            each.at > fault.decided_until and detector in each.detectors and not urns.isdisjoint(each.urns)
            for each in self._decided
        )

    def _read_decisions(self, nodes: Iterable[Node], found: Sequence[_Open]) -> Decisions | None:
        if self._catalog is None:
            return None
        urns = {urn for node in nodes for urn in node.urns}
        try:
            return read_decisions(self._catalog, self._state, urns, {each.fault.key for each in found})
        except CatalogError as error:
            self._do_without_catalogue(error)
            return None

    def _problems(self, found: Sequence[_Open], decisions: Decisions | None) -> tuple[Problem, ...]:
        problems = []
        for node, hops, detector, fault in found:
            if (fault.is_incident or fault.echo_of) and _deprecation(node, decisions):
                continue
            is_raised = fault.is_incident and not fault.echo_of
            if decisions and is_raised and decisions.closed_after(fault.key, fault.decided_until):
                continue
            until = decisions.snoozed_until(detector, node.urns) if decisions else fault.snoozed_until
            problems.append(
                Problem(
                    node.urns[0],
                    node.name,
                    detector,
                    fault.title,
                    hops,
                    fault.severity,
                    fault.since,
                    fault.seen_at,
                    fault.owners,
                    fault.next_step,
                    echo_of=fault.echo_of,
                    snoozed_until=until if until and until > self._now else None,
                    resolved_by=decisions.resolved_by(fault.key) if decisions else None,
                    is_failed_build=fault.is_failed_build,
                )
            )
        return one_for_each_cause(problems, {urn: each.node.urns[0] for each in found for urn in each.node.urns})

    def _checks(self, node: Node) -> list[tuple[Checked, Weight]]:
        checks = []
        for _, detector, standing in self._board.of_table(node.urns):
            if look := standing.look:
                at = look.at or standing.stamp.as_of or standing.stamp.decided_until
                check = Checked(detector, look.seen, at, look.detail)
                is_failed = look.seen is Seen.FAILED and standing.faults
                if is_failed and all(self._is_decided(detector, node, each) for each in standing.faults):
                    check = replace(check, result=Seen.PASSED, detail=f"accepted as intended: {look.detail}")
                checks.append((check, look.weight))
        return checks

    def _place(self, check: Checked) -> int:
        return [*self._board.header.checks, check.detector].index(check.detector)

    def _evidence(self, index: TableIndex, node: Node) -> Evidence:
        if node.type != "dataset":
            return weigh_inputs([(each.name, self._evidence(index, each)) for each in index.inputs(node)])
        return weigh(self._checks(node), self._now, self._settings.status.max_age)

    def _doubt(self, index: TableIndex, node: Node, decisions: Decisions | None) -> str | None:
        """What rules out an all-clear, whatever was measured."""
        if _deprecation(node, decisions):
            return "it is retired, so its faults are no longer reported"
        if decisions and all(urn not in decisions.entities or decisions.entities[urn].removed for urn in node.urns):
            return "it is no longer in the catalogue"
        if index.census.observed_at is None:
            return "no run has seen it"
        return "the last census was partial" if index.census.gaps else None

    def _staging(self, node: Node, decisions: Decisions | None) -> Literal["proposed", "staged"] | None:
        """Ingestion can wipe the tag, and a table that is staged stays so."""
        proposals = [
            fault
            for _, detector, standing in self._board.of_table(node.urns)
            for fault in standing.faults
            if not fault.is_problem and not self._is_decided(detector, node, fault)
        ]
        is_tagged = node.is_staged
        if decisions:
            entities = filter(None, map(decisions.entities.get, node.urns))
            is_tagged = any(DEPRECATION_CANDIDATE in each.tags for each in entities)
        return (
            "staged" if is_tagged or any(each.is_written for each in proposals) else "proposed" if proposals else None
        )


def _deprecation(node: Node, decisions: Decisions | None) -> Deprecation | None:
    entities = list(filter(None, map(decisions.entities.get, node.urns))) if decisions else []
    return next((each.deprecation for each in entities if each.deprecation), None if entities else node.deprecation)


def _retirement_notes(retirement: str | None, deprecation: Deprecation | None) -> Iterator[str]:
    if deprecation:
        removal = f" It may be removed from {day(deprecation.removal_at)}." if deprecation.removal_at else ""
        instead = f" Use {short_name(deprecation.replacement)} instead." if deprecation.replacement else ""
        yield f"It is retired.{removal}{instead} {shorten(one_line(deprecation.note), 300)}".strip()
    elif retirement == "staged":
        yield "It looks unused, and is staged for retirement. If you need it, keep it with `custodian reject`."
    elif retirement:
        yield "It looks unused, and a run that writes would stage it for retirement."
