"""What must be true of the catalogue and of Slack, given the world and what people did."""

import re
from collections import Counter, defaultdict

from custodian_dagster.model.urns import short_name
from tests.soak.world import FRESHNESS, SCHEMA
from tests.support.models import model_urn

_MESSAGE = re.compile(r"(?:(?P<end>[A-Za-z ]+): )?(?P<table>shop\.t\d) (?P<what>is stale|lost column)")
_EVIDENCE = re.compile(r"(?<=last write )\S+ \d\d:\d\d|Column x")


class Expectations:
    def __init__(self, world, site, limits):
        self.world, self.site, self.limits = world, site, limits
        self.edits = defaultdict(dict)
        """By incident, the fields that people set."""
        self.notes = defaultdict(list)
        self.resolutions = {}
        """By incident, the evidence on which a person resolved it."""
        self.doubtful = set()
        """Resolutions whose end only a broken run has seen, so that it may or may not be known."""
        self.snoozed = {}
        self.in_slack = {}
        """By incident, whether the last word is that it is open."""
        self.told = {}
        """By incident, the evidence of the outage that Slack has to know of by now."""
        self.openings_heard = Counter()
        self.may_repeat = self.may_miss_ends = False
        self.ends_seen = defaultdict(set)
        self._statuses, self._opened, self._staged, self._was_staged = {}, Counter(), defaultdict(set), set()

    def incidents(self):
        found = {}
        for urn, info in self.site.incidents().items():
            key = info["type"], short_name(info["entities"][0])
            assert key not in found, f"duplicate incident: {key}"
            found[key] = urn, info
        return found

    def hear(self, text):
        if not (found := _MESSAGE.match(text)):
            return
        key = FRESHNESS if found["what"] == "is stale" else SCHEMA, found["table"]
        assert found["end"] != "Resolved" or "recovery" in self.ends_seen[key], f"false recovery in Slack: {text}"
        self.in_slack[key] = not found["end"]
        self.openings_heard[key] += not found["end"]

    def person_resolved(self, key, info, note):
        """They resolve what the incident shows, which may be older than the truth."""
        self.resolutions[key] = _EVIDENCE.search(info["description"])[0]
        self.doubtful.discard(key)
        self.notes[key].append(note)
        self._statuses[key] = {"state": "RESOLVED"}

    def before_run(self, *, clock_is_true):
        roots = self.world.roots()
        for key in ((kind, each.name) for kind in (FRESHNESS, SCHEMA) for each in self.world.tables):
            if self.world.has_recovered(*key) or not clock_is_true:
                self.ends_seen[key].add("recovery")
            if key in self.resolutions and (roots.get(key) != self.resolutions[key] or not clock_is_true):
                self.doubtful.add(key)
            if key not in roots or not clock_is_true:
                self.ends_seen[key].add("end")

    def after_anything(self, today, *, clock_is_true):
        """What holds even in the middle of a fault."""
        for key, (_, info) in self.incidents().items():
            status = info["status"]
            for name, value in self.edits[key].items():
                assert info.get(name) == value, f"lost edit: {name} of {key} is {info.get(name)!r}"
            for note in self.notes[key]:
                assert note in f"{info['description']} {status['message']}", f"lost edit: {note!r} on {key}"
            if key in self.resolutions and key not in self.doubtful:
                assert status["state"] == "RESOLVED", f"lost edit: the resolution of {key}"
            before, self._statuses[key] = self._statuses.get(key, {}), status
            if status["state"] == "ACTIVE" and before.get("state") != "ACTIVE":
                self._opened[today] += 1
                self.resolutions.pop(key, None)
                assert not clock_is_true or key in self.world.roots(), f"false incident: {key}"
                assert not (clock_is_true and self.is_snoozed(key)), f"opened while snoozed: {key}"
            if status != before and status["message"].startswith("Resolved by Custodian") and clock_is_true:
                assert self.world.has_recovered(*key), f"false recovery: {key}"
        for each in self.world.live:
            assert each.their_tags <= set(self.site.tags(each.urn)), f"lost edit: a person's tag on {each.name}"

    def is_snoozed(self, key):
        return self.snoozed.get(key[1], self.world.now) > self.world.now

    def converged(self):
        """What holds once a run on the true clock has reported no failure."""
        roots, incidents = self.world.roots(), self.incidents()
        for key in [key for key, evidence in self.resolutions.items() if roots.get(key) != evidence]:
            del self.resolutions[key]
        is_full = self._opened[self.world.now.date()] >= self.limits["incidents"]
        active = {key for key, (_, info) in incidents.items() if info["status"]["state"] == "ACTIVE"}
        self.doubtful &= {key for key in self.resolutions if is_full or self.is_snoozed(key)}
        due = {key for key in roots if key not in self.resolutions and not self.is_snoozed(key)}
        assert active <= roots.keys(), f"left open: {active - roots.keys()}"
        assert due <= active or is_full, f"silenced incident: {due - active}"
        for key in active:
            assert roots[key] in incidents[key][1]["description"], f"outdated evidence: {key}"
        self._check_labels(active)
        self._check_sweep()
        return due

    def all_told(self, due):
        """What holds once such a run has also sent its alerts."""
        roots = self.world.roots()
        for key in due:
            assert self.in_slack.get(key), f"silenced alert: {key}"
        for key, is_open in self.in_slack.items():
            if is_open and key not in roots:
                assert self.may_miss_ends, f"no end was told: {key}"
                self.in_slack[key] = False
        for key, heard in self.openings_heard.items():
            is_old = key in roots and self.told.get(key) == roots[key]
            allowed = (not is_old) + ("end" in self.ends_seen[key]) + (key not in due)
            assert heard <= allowed or self.may_repeat, f"duplicate alert: {key}"
        self.told = {key: roots[key] for key in due}
        self.openings_heard.clear()
        self.ends_seen.clear()
        # What is snoozed or resolved is not told again, so a lost ledger shows only later.
        if due == roots.keys():
            self.may_repeat = self.may_miss_ends = False

    def _check_labels(self, active):
        world, site = self.world, self.site
        assertions = {
            site.aspect(urn, "assertionInfo")["customAssertion"]["entity"]: site.aspect(urn, "assertionRunEvent")
            for urn in site.catalog.list_urns("assertion")
            if "customAssertion" in (site.aspect(urn, "assertionInfo") or ())
            and not (site.aspect(urn, "status") or {}).get("removed")
        }
        for each in world.tables:
            is_stale, is_watched = world.is_stale(each), each.has_rule and not each.deleted
            ours = (
                {"custodian.stale_upstream" if world.is_stale_echo(each) else "custodian.stale"} if is_stale else set()
            )
            found = set(site.tags(each.urn)) - each.their_tags
            assert found == ours - each.their_tags, f"wrong tags: {each.name} has {found}"
            evidence = site.properties(each.urn).get("custodian.freshness_evidence", "")
            assert evidence[:5] == ("STALE" if is_stale else "FRESH") * is_watched, f"wrong evidence: {each.name}"
            result = (assertions.get(each.urn) or {}).get("result", {}).get("type", "live")
            wanted = ("FAILURE" if is_stale else "SUCCESS") if is_watched else None
            assert (result if each.urn in assertions else None) == wanted, f"wrong assertion: {each.name}"
        is_impacted = any(name == "shop.t0" for _, name in active)
        assert site.tags(model_urn("risk")) == ["custodian.incident_impacted"] * is_impacted, "wrong impact tag"

    def _check_sweep(self):
        dead = self.world.dead
        staged = {urn for urn in dead if "custodian.deprecation_candidate" in self.site.tags(urn)}
        undecided = {urn for urn, state in dead.items() if state == "undecided"}
        today = self._staged[self.world.now.date()]
        today |= staged - self._was_staged
        self._was_staged = staged
        assert staged <= undecided, f"staged against a decision: {staged - undecided}"
        assert staged == undecided or len(today) >= self.limits["stagings"] or self.may_repeat, "not staged"
        for urn, state in dead.items():
            is_deprecated = bool((self.site.aspect(urn, "deprecation") or {}).get("deprecated"))
            assert is_deprecated == (state == "retired"), f"lost decision: {urn} is not {state}"
