"""A seeded story: the world changes, people act, a run or a decision meets a fault, and clean runs follow."""

import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random

import time_machine

from custodian_dagster.acceptance import accept
from custodian_dagster.alerts import outbox
from custodian_dagster.alerts.ledger import open_ledger, save_ledger
from custodian_dagster.alerts.outcome import RunOutcome
from custodian_dagster.alerts.transitions import note_run
from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detection.collect import collect_findings
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.snoozes import with_snoozes
from custodian_dagster.detectors.registry import all_detectors, ownership
from custodian_dagster.model.acceptance import Acceptance
from custodian_dagster.model.errors import CustodianError, Refused
from custodian_dagster.model.findings import Record
from custodian_dagster.model.writes import Outcome, Receipts
from custodian_dagster.retirement.approval import approve
from custodian_dagster.retirement.rejection import reject, restore
from custodian_dagster.retirement.snoozing import snooze
from custodian_dagster.settings import Settings
from custodian_dagster.storage import state
from custodian_dagster.writeback import apply
from tests.soak.expectations import Expectations
from tests.soak.faults import Crash, Fault, Surroundings
from tests.soak.world import START, World
from tests.support.aspects import PERSON, STAMP, tags
from tests.support.models import model_urn
from tests.support.site import Site

ROUNDS = 12
_DETECTORS = ("freshness", "schema", "sweep")


def tell(seed, rounds=ROUNDS):
    """Gives the faults that struck, by medium and kind. A failure carries the story so far as a note."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        clock = stack.enter_context(time_machine.travel(START, tick=False))
        story = Story(Random(seed), folder, stack.enter_context(EmbeddedCatalog(folder / "catalog.db")), clock)
        stack.enter_context(story.outside.in_place())
        try:
            story.settle()
            for _ in range(rounds):
                story.play_round()
        except Exception as error:
            error.add_note("\n".join([f"The story of seed {seed}:", *story.log]))
            raise
        return story.struck


def write_and_tell(judgements, estate, run, outside):
    """Gives the receipts, if there are any, and whether every alert was sent."""
    findings = collect_findings([with_snoozes(each, estate, run) for each in judgements], estate, run.now, ownership())
    receipts = None
    # As in Dagster, alerts follow a failed step too.
    with suppress(*[CustodianError] * bool(outside.fault.kind)):
        receipts = apply.write_findings(findings, outside, run.state, run.settings)
    written = receipts or Receipts()
    outcome = RunOutcome("", "", run.now, findings, written.incidents, wrote=written.written, census=lambda: estate)
    with open_ledger(run.settings, 0) as ledger:
        note_run(ledger, outcome, run.settings.slack)
        save_ledger(run.settings, ledger)
        return receipts, not outbox.deliver(ledger, run.settings, outside, 60).problems


class Story:
    def __init__(self, random, folder, catalog, clock):
        self.random, self.clock, self.site = random, clock, Site(folder, catalog)
        self.world = World(random, catalog)
        self.limits = {"incidents": random.choice((1, 200, 200)), "stagings": random.choice((1, 200))}
        self.expected = Expectations(self.world, self.site, self.limits)
        self.outside = Surroundings(catalog, self.hear)
        self.struck, self._has_baselines, self._since_fault = Counter(), False, None
        self.log = [f"{self.limits}, readers of t0: {[each.name for each in self.world.tables if each.parent]}"]
        self._configure()

    def play_round(self):
        draw = self.random
        changes = (self.stall_or_resume,) * 3 + (self.change_column,) * 2 + (self.change_rule, self.delete_or_revive)
        people = (self.edit_incident, self.resolve_incident) * 2 + (self.reingest,) * 2
        draw.choice((self.tag_by_hand, self.lose_state, *[lambda: None] * 8))()
        if draw.random() < 0.2:
            self.decide()
        for _ in range(draw.randint(1, 3)):
            draw.choice(changes + people)()
        self.pass_time()
        for _ in range(draw.choice((1, 1, 2))):
            shift = timedelta(days=draw.choice((0,) * 17 + (2, 365, -365)))
            self.run(Fault.draw(draw), shift)
            if draw.random() < 0.12:
                self.lose_state()
            for _ in range(draw.randint(0, 2)):
                draw.choice(changes + people)()
            if draw.random() < 0.3:
                self.pass_time()
        self.settle()

    def settle(self):
        """The first clean run must put all right, and the second must find nothing to write or to tell."""
        assert self.run(Fault()) is not None, "a clean run failed"
        said = len(self.log)
        receipts = self.run(Fault())
        assert receipts.rows == (), f"not converged: {[(each.name, each.summary) for each in receipts.rows]}"
        assert len(self.log) == said + 1, "duplicate alert"
        self._has_baselines, self._since_fault = True, None
        for each in self.world.live:
            each.column_is_due |= each.has_column

    # Custodian

    def _configure(self):
        watched = [each.name for each in self.world.tables if each.has_rule]
        self.settings = Settings(
            home=self.site.folder,
            freshness=[{"match": name, "clock": "operation", "every": "24h"} for name in watched],
            daily_limits=self.limits,
            slack={"digest_over": 100},
        )

    @contextmanager
    def _process(self, what, fault, shift=timedelta()):
        """Gives a run. It ends quietly on a crash, and on an error that Custodian would print."""
        self.world.now += timedelta(seconds=1)
        self.clock.move_to(self.world.now + shift)
        self.log.append(f"{what}{f' with the clock off by {shift.days} days' if shift else ''}")
        line, self.outside.fault, now = len(self.log) - 1, fault, datetime.now(UTC)
        try:
            yield Run(self.settings, self.outside, state.StateStore(self.settings.storage_url), now, now, write=True)
        except (Crash, CustodianError):
            if not fault.fired:
                raise
        finally:
            self.outside.fault = Fault()
            if fault.fired:
                self._since_fault = self._since_fault or ""
                self.log[line] += f", and a {fault.medium} write {fault.place!r}: {fault.kind}"
                self.struck[fault.medium, fault.kind] += 1
        if shift:
            self.struck["clock", "ahead" if shift.days > 0 else "behind"] += 1
        self.expected.after_anything(now.date(), clock_is_true=not shift)

    def run(self, fault, shift=timedelta()):
        """Gives the receipts if the run says that all was written."""
        self.world.now += timedelta(seconds=1)
        self.expected.before_run(clock_is_true=not shift)
        receipts, has_told = None, False
        with self._process("run", fault, shift) as run:
            estate = run.census_to_judge()
            found = [all_detectors()[name].run(estate, run).judgement for name in _DETECTORS]
            receipts, has_told = write_and_tell(found, estate, run, self.outside)
        # Slack may have taken a message whose sending was never noted.
        self.expected.may_repeat |= bool(shift) or (fault.fired and fault.medium != "catalogue")
        if shift or not receipts or any(each.outcome is not Outcome.VERIFIED for each in receipts.rows):
            return None
        due = self.expected.converged()
        if has_told:
            self.expected.all_told(due)
        return receipts

    def hear(self, text):
        self.log.append(f"    Slack: {text}")
        self.expected.hear(text)

    def decide(self):
        """A person whose command fails gives it again."""
        if not (choices := list(self._decisions())):
            return
        what, command, effect = self.random.choice(choices)
        fault = Fault.draw(self.random)
        fault.place = fault.place if fault.place == "record." else ""
        fault.skip %= 5
        for attempt in (fault, Fault()):
            done = False
            with suppress(*[Refused] * fault.fired), self._process(what, attempt) as run:
                answer = command(run)
                done = not (answer.receipts.having(Outcome.FAILED) or getattr(answer, "problem", ""))
            if done:
                break
        effect()

    def _decisions(self):
        world, outside = self.world, self.outside
        for urn, standing in world.dead.items():

            def becomes(value, urn=urn):
                return lambda: world.dead.update({urn: value})

            if standing == "retired":
                yield f"restore {urn}", lambda run, urn=urn: restore(run, outside, [urn], "dana"), becomes("kept")
            elif self.site.tags(urn):
                yield f"approve {urn}", lambda run, urn=urn: approve(run, outside, [urn], "dana"), becomes("retired")
                yield (
                    f"reject {urn}",
                    lambda run, urn=urn: reject(run, outside, {urn: "audit"}, "dana"),
                    becomes("kept"),
                )
        for each in world.live:
            if self._has_baselines and each.is_broken and ("DATA_SCHEMA", each.name) in world.roots():
                request = Acceptance(each.name, "dana", schema=True)
                command, effect = (
                    (lambda run, asked=request: accept(asked, run, outside)),
                    partial(self._accepted, each),
                )
                yield from [(f"accept {each.name}", command, effect)] * 4
        name = self.random.choice(world.live).name
        yield (
            f"snooze {name}",
            lambda run: snooze(run, outside, [name], "dana", "known", length="2d"),
            lambda: self.expected.snoozed.update({name: world.now + timedelta(days=2)}),
        )

    def _accepted(self, root):
        for each in self.world.tables:
            if root in (each, each.parent) and each.is_broken:
                each.column_is_due = False
                self.expected.ends_seen["DATA_SCHEMA", each.name].add("end")
                self.expected.resolutions.pop(("DATA_SCHEMA", each.name), None)

    def lose_state(self):
        """A break that has no record yet is forgotten with it, and a tag is then known only by the evidence."""
        if not self._may_blur_tags("lost"):
            return
        self.log.append("the local state is lost")
        shutil.rmtree(self.settings.storage_url, ignore_errors=True)
        self.struck["state", "lost"] += 1
        self.expected.may_repeat = self.expected.may_miss_ends = True
        for each in self.world.tables:
            record = self.site.aspect(Record("schema_baseline", each.urn, None).urn, "documentInfo")
            if not record or record["customProperties"]["custodian.data"] == "null":
                each.column_is_due = each.has_column
            if "custodian.stale" in each.their_tags:
                each.their_tags.remove("custodian.stale")
                self._replace_tags(each.urn, each.their_tags)
        self._has_baselines = False

    # The world

    def _any_table(self):
        return self.random.choice(self.world.live)

    def pass_time(self):
        hours = self.random.choice((1, 7, 25, 25, 25))
        self.log.append(f"{hours} h pass")
        self.world.pass_time(hours)

    def stall_or_resume(self):
        each = self._any_table()
        each.stalled = not each.stalled
        self.log.append(f"{each.name} {'stalls' if each.stalled else 'is loaded again'}")
        self.world.pass_time(0.1)

    def change_column(self):
        each = self._any_table()
        # Whether a broken run has taken a new column into the baseline cannot be known.
        if not self._has_baselines or (each.has_column and not each.column_is_due):
            return
        present = not each.has_column
        for changed in (each, *(child for child in self.world.live if child.parent is each and child.column_is_due)):
            self.log.append(f"{changed.name} {'regains' if present else 'loses'} its column")
            self.world.set_column(changed, present)

    def change_rule(self):
        each = self._any_table()
        each.has_rule = not each.has_rule
        self.log.append(f"the rule of {each.name} is {'added' if each.has_rule else 'removed'}")
        self._configure()

    def delete_or_revive(self):
        each = self.world.tables[-1]
        if each.deleted:
            self.log.append(f"{each.name} is back")
            self.world.create(each)
            each.column_is_due = False
        else:
            hard = self.random.random() < 0.5
            self.log.append(f"{each.name} is {'hard' if hard else 'soft'}-deleted")
            self.world.delete(each, hard=hard)

    def reingest(self):
        """As dbt's source does, which keeps all tags without their attribution, or as one that replaces them."""
        keeps = self.random.random() < 0.7 and self._may_blur_tags("stripped")
        self.log.append(f"ingestion {'rewrites' if keeps else 'replaces'} all tags")
        theirs = {each.urn: each.their_tags for each in self.world.live}
        for urn in (*theirs, model_urn("risk")):
            self._replace_tags(urn, self.site.tags(urn) if keeps else theirs.get(urn, ()))

    def _may_blur_tags(self, how):
        """A tag whose evidence failed is known by its source or by local state, and cannot do without both."""
        if self._since_fault is None:
            return True
        self._since_fault = self._since_fault or how
        return self._since_fault == how

    def _replace_tags(self, urn, names):
        if self.site.catalog.get([urn], []):
            self.site.add([Write(urn, "globalTags", tags(*sorted(set(names))))])

    # People

    def tag_by_hand(self):
        each = self._any_table()
        if self.site.tags(each.urn) == ["pii"]:
            self.log.append(f"a person tags {each.name} as stale")
            each.their_tags.add("custodian.stale")
            self._replace_tags(each.urn, each.their_tags)

    def edit_incident(self):
        if not (incidents := self.expected.incidents()):
            return
        key = self.random.choice(sorted(incidents))
        urn, info = incidents[key]
        note = f"Ticket {len(self.log)}."
        edits = {"title": note, "priority": 1, "assignees": [{"actor": PERSON, "assignedAt": STAMP}]}
        what = self.random.choice([*edits, "title", "note below", "note inside"])
        self.log.append(f"a person sets the {what} of {key}")
        if what in edits:
            info[what] = self.expected.edits[key][what] = edits[what]
        else:
            parts = [info["description"], note]
            info["description"] = "\n\n".join(parts if what == "note below" else parts[::-1])
            self.expected.notes[key].append(note)
        self.site.add([Write(urn, "incidentInfo", info)])

    def resolve_incident(self):
        incidents = self.expected.incidents()
        if not (active := sorted(key for key, (_, info) in incidents.items() if info["status"]["state"] == "ACTIVE")):
            return
        key = self.random.choice(active)
        urn, info = incidents[key]
        self.log.append(f"a person resolves {key}")
        note = f"Known since {len(self.log)}."
        self.site.add(
            [
                Write(
                    urn,
                    "incidentInfo",
                    {**info, "status": {"state": "RESOLVED", "message": note, "lastUpdated": STAMP}},
                )
            ]
        )
        self.expected.person_resolved(key, info, note)
