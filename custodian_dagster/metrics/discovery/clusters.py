"""Clusters of rival definitions that nobody has declared, the likeliest conflicts first."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from custodian_dagster.metrics.discovery.families import Families, Family, is_an_attribute
from custodian_dagster.metrics.discovery.members import Folds, Link, Member, Metric, agrees, judge_members
from custodian_dagster.metrics.discovery.names import read_name
from custodian_dagster.metrics.discovery.rivalry import (
    are_parallel_feeds,
    count_under_other_things,
    is_renamed_rival,
    is_worked_out_from,
    model_name_explains,
    says_distinct,
)
from custodian_dagster.metrics.discovery.stacks import Stacks
from custodian_dagster.metrics.engine import ColumnRef, Pattern, Verdict
from custodian_dagster.metrics.sources.library import Library

# Keeps the work linear where hundreds of unrelated definitions share a name or a column.
_MOST_REPRESENTATIVES = 12
# Reaching a limit takes seconds, and the columns of two wide models mostly reach it together.
_PATIENCE = 2


@dataclass(eq=False)
class _Cluster:
    representative: Family
    links: dict[Family, Link] = field(default_factory=dict)
    models: set[str] = field(default_factory=set)

    def add(self, family: Family, link: Link) -> None:
        self.links[family] = link
        self.models |= family.models


def discover(library: Library, families: Families, declared: Collection[Metric] = ()) -> list[Metric]:
    library = library.with_patience(_PATIENCE)
    claimed = {member.ref for metric in declared for member in metric.members}
    free = [
        family
        for family in families.measures
        # A window that no final model shows is a step in a calculation, and helpers reuse such names freely.
        if claimed.isdisjoint(family.columns)
        and (not family.root.windowed or any(map(library.is_final, family.models)))
        and not is_an_attribute(family.root)
    ]
    clusters = _Clustering(library, families, free).clusters()
    folding = _Folding(library, families)
    judged = (_judged(library, families, cluster, folding.folds) for cluster in clusters)
    ranked = sorted(judged, key=lambda item: (-item[0], item[1]))
    taken = {metric.name.casefold() for metric in declared}
    metrics: list[Metric] = []
    for _, name, members in ranked:
        for unique in (name, f"{name} ({members[0].ref.model})", f"{name} ({members[0].ref.model}, {len(metrics)})"):
            if unique.casefold() not in taken:
                break
        taken.add(unique.casefold())
        metrics.append(Metric(unique, members))
    return metrics


class _Clustering:
    """Each definition is compared with a representative. Links are never chained."""

    def __init__(self, library: Library, families: Families, free: list[Family]) -> None:
        self._library = library
        self._families = families
        self._free = dict.fromkeys(free)
        self._stacks = Stacks(library, families)
        self._placed: dict[Family, _Cluster] = {}

    def clusters(self) -> list[_Cluster]:
        by_name: dict[frozenset[str], dict[Family, None]] = defaultdict(dict)
        for family in self._free:
            for ref in family.columns:
                if key := read_name(ref.column).key:
                    by_name[key][family] = None
        # A definition that is renamed on its way has several names, and the fullest is the one to trust.
        for key in sorted(by_name, key=lambda key: (-len(key), sorted(key))):
            unplaced = [family for family in by_name[key] if self._leads(family)]
            self._gather(unplaced, Link.NAME, partial(self._one_name, key))
        # Each name has made a cluster of its own. Those that measure the same thing are now one.
        for group in self._families.by_subject.values():
            self._gather([family for family in group if family in self._free], Link.LINEAGE, self._one_lineage)
        return [cluster for family, cluster in self._placed.items() if cluster.representative is family]

    def _leads(self, family: Family) -> bool:
        return family not in self._placed or self._placed[family].representative is family

    def _gather(self, group: Collection[Family], link: Link, belongs: Callable[[Family, Family], bool]) -> None:
        """A cluster takes part through its first member in the group, and joins another as a whole."""
        if len(group) < 2:
            return
        clusters = {family: self._placed.get(family) or _Cluster(family) for family in group}
        ranked = sorted(
            group, key=lambda family: (self._standing(clusters[family].representative), self._standing(family))
        )
        speakers: dict[_Cluster, Family] = {}
        for family in ranked:
            speakers.setdefault(clusters[family], family)
        hosts: list[_Cluster] = []
        for cluster, family in speakers.items():
            cluster.add(family, cluster.links.get(family, link))
            near = (host for host in hosts if not self._stacks.set_apart(speakers[host], family))
            for host in islice(near, _MOST_REPRESENTATIVES):
                # Columns that meet in one model are there to be different.
                if host.models.isdisjoint(cluster.models) and self._are_rivals(speakers[host], family, belongs):
                    for member, own in cluster.links.items():
                        host.add(member, link if member is cluster.representative else own)
                    self._placed |= dict.fromkeys(host.links, host)
                    break
            else:
                hosts.append(cluster)

    def _are_rivals(self, one: Family, other: Family, belongs: Callable[[Family, Family], bool]) -> bool:
        if self._refines(one, other) or are_parallel_feeds(self._library, self._families, one, other):
            return False
        if self._families.is_a_share(one.root, other.root) or self._families.is_a_share(other.root, one.root):
            return False
        if count_under_other_things(self._library, self._families, one, other):
            return False
        return belongs(one, other) and not is_worked_out_from(self._library, one, other)

    def _one_name(self, key: frozenset[str], one: Family, other: Family) -> bool:
        ours, theirs = ({ref.column for ref in f.columns if read_name(ref.column).key == key} for f in (one, other))
        counts = [f.counts or any(read_name(c).counts for c in names) for f, names in ((one, ours), (other, theirs))]
        if (ours.isdisjoint(theirs) and counts[0] != counts[1]) or says_distinct(one.root, other.root):
            return False
        if bool(one.tables) != bool(other.tables) and not all(counts):
            return False  # A staging model has filled in a missing column with NULL.
        subjects = [self._families.subject(family.root) for family in (one, other)]
        if one.root.base_columns & other.root.base_columns or (subjects[0] == subjects[1] and subjects[0].entity):
            return True
        name = read_name(min(ours))
        return name.stands_alone or (bool(name.specific) and bool(one.tables & other.tables))

    def _refines(self, representative: Family, other: Family) -> bool:
        """A running total that is gap-filled in a later model is one definition in two steps."""
        return other.root.windowed and _builds_on(self._library, other, representative)

    def _one_lineage(self, representative: Family, other: Family) -> bool:
        return is_renamed_rival(self._library, self._families, representative.root.ref, other)

    def _standing(self, family: Family) -> tuple[int, int, int, ColumnRef]:
        """The most depended on comes first and is proposed as canonical; of equals, the plainest."""
        ref = family.root.ref
        joins = (self._library.models[ref.model].sql or "").lower().split().count("join")
        return -self._library.dependants(ref.model), joins, len(self._library.ancestors(ref.model)), ref


class _Folding:
    """A copy is folded unless its own model filters the rows. A mart's joins to its parts would bury the rivals."""

    def __init__(self, library: Library, families: Families) -> None:
        self._library = library
        self._families = families
        self._filters: dict[tuple[str, str, frozenset[str]], bool] = {}

    def folds(self, origin: Member, copy: ColumnRef) -> bool:
        # Columns that travel together meet the same filters, so one of them answers for all.
        route = (origin.ref.model, copy.model, self._families.of[copy].tables)
        if route not in self._filters:
            self._filters[route] = any(
                difference.pattern in (Pattern.FILTER, Pattern.TIME_WINDOW)
                and not difference.minor
                and difference.candidate is not None
                and difference.candidate.model == copy.model
                for difference in self._library.compare(origin.ref, copy).differences
            )
        return not self._filters[route]


def _builds_on(library: Library, later: Family, earlier: Family) -> bool:
    """Whether one is worked out from the other, as a total is from daily figures."""
    same_columns = earlier.root.base_columns <= later.root.base_columns
    return same_columns and earlier.root.ref.model in library.ancestors(later.root.ref.model)


def _judged(
    library: Library, families: Families, cluster: _Cluster, folds: Folds
) -> tuple[float, str, tuple[Member, ...]]:
    links = {ref: link for family, link in cluster.links.items() for ref in family.columns}
    members = judge_members(library, families, cluster.representative.root.ref, links, folds)
    rated = tuple(_rated(library, cluster.representative, families.of[member.ref], member) for member in members)
    roots = {family.root.ref for family in cluster.links if family is not cluster.representative}
    return max(member.likelihood for member in rated if member.ref in roots), _commonest_name(library, links), rated


def _rated(library: Library, canonical: Family, rival: Family, member: Member) -> Member:
    telling = [difference for difference in member.comparison.differences if not difference.minor]
    facts = replace(rival.root, ref=member.ref)
    explained = [each for each in telling if model_name_explains(library, canonical.root, facts, each)]
    # Taking the latest version of the table that such a filter looks up is part of that filter.
    looked_up = {table for each in explained for table in each.tested} - rival.tables
    is_variant = bool(explained) and all(
        each in explained or (each.pattern is Pattern.JOIN_GRAIN and set() < {*each.tested} - rival.tables <= looked_up)
        for each in telling
    )
    return replace(
        member, likelihood=_likelihood(library, canonical, rival, member) - 3.0 * is_variant, is_variant=is_variant
    )


def _likelihood(library: Library, canonical: Family, rival: Family, member: Member) -> float:
    """How likely it is that a reader would take the two for one number, and be wrong."""
    comparison = member.comparison
    if agrees(comparison):
        return -10.0 + comparison.only_minor
    score = 3.0 if comparison.verdict is Verdict.DIVERGENT and not comparison.only_minor else 1.0
    shown = [[ref for ref in family.columns if library.is_final(ref.model)] for family in (canonical, rival)]
    score += 1.5 * sum(map(bool, shown))
    ours, theirs = (
        {ref.column for ref in refs or f.columns} for refs, f in zip(shown, (canonical, rival), strict=True)
    )
    if ours & theirs:
        score += 3
    elif {read_name(column).key for column in ours} & {read_name(column).key for column in theirs}:
        score += 2
    score += 1.0 * any(read_name(column).stands_alone for column in ours)
    score += 2 if canonical.root.base_columns & rival.root.base_columns else bool(canonical.tables & rival.tables)
    telling = [difference for difference in comparison.differences if not difference.minor]
    # Most warehouses hold no such rows, whether or not a test says so.
    score -= 2.0 * (bool(telling) and all(difference.needs_orphans for difference in telling))
    score -= 3.0 * _builds_on(library, rival, canonical) + 1.0 * rival.root.windowed
    score -= 0.5 * (Pattern.SOURCE_TABLE in comparison.patterns)
    return score - 0.2 * min(len(telling), 5)


def _commonest_name(library: Library, columns: Iterable[ColumnRef]) -> str:
    votes = Counter[str]()
    for ref in columns:
        votes[ref.column] += 3 if library.is_final(ref.model) else 1
    return min(votes, key=lambda name: (-votes[name], len(name), name))
