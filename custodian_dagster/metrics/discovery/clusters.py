"""Clusters of rival definitions that nobody has declared, the likeliest conflicts first."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, product

from custodian_dagster.metrics.discovery.claims import Claim
from custodian_dagster.metrics.discovery.families import Families, Family, is_an_attribute
from custodian_dagster.metrics.discovery.members import Folds, Link, Member, Metric, agrees, judge_members
from custodian_dagster.metrics.discovery.names import read_name
from custodian_dagster.metrics.discovery.rivalry import (
    are_parallel_feeds,
    count_under_other_things,
    is_renamed_rival,
    is_worked_out_from,
    says_distinct,
)
from custodian_dagster.metrics.discovery.stacks import Stacks
from custodian_dagster.metrics.discovery.weighing import weigh
from custodian_dagster.metrics.engine import ColumnRef, Pattern
from custodian_dagster.metrics.sources.library import Library

# Keeps the work linear where hundreds of unrelated definitions share a name or a column.
_MOST_REPRESENTATIVES = 12
# Where more definitions than this take one column, their names are there to tell them apart.
_CROWD = 5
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
        if claimed.isdisjoint(family.columns) and not _is_a_step(library, family) and not is_an_attribute(family.root)
    ]
    clusters = _Clustering(library, families, free).clusters()
    folding = _Folding(library, families)
    clustered = {family for cluster in clusters for family in cluster.links}
    clusters += [_Cluster(each, {each: Link.LINEAGE}) for each in free if each not in clustered and folding.parts(each)]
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


def _is_a_step(library: Library, family: Family) -> bool:
    """What no final model shows is part of a calculation, and helpers reuse names freely."""
    if any(map(library.is_final, family.models)):
        return False
    return family.root.windowed or all(map(library.dependants, family.models))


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
        if len(self._families.by_subject[self._families.subject(other.root)]) > _CROWD:
            claims = ([Claim(self._library, self._families, ref) for ref in f.columns] for f in (representative, other))
            if not any(ours.says_the_same_as(theirs) for ours, theirs in product(*claims)):
                return False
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
        return not self._drops_rows(origin.ref, copy)

    def parts(self, family: Family) -> bool:
        """Whether one model adds up only some rows of a definition, under a name that another gives to more."""
        claims = [Claim(self._library, self._families, ref) for ref in family.columns]
        claims = [each for each in claims if each.is_published]
        return any(
            claim.breakdown.is_own
            and any(other.ref.model != claim.ref.model and claim.says_the_same_as(other) for other in claims)
            and self._drops_rows(family.root.ref, claim.ref)
            for claim in claims
            if claim.ref != family.root.ref
        )

    def _drops_rows(self, origin: ColumnRef, copy: ColumnRef) -> bool:
        if not self._library.project.has_filters(copy.model):
            return False
        # Columns that travel together meet the same filters, so one of them answers for all.
        route = (origin.model, copy.model, self._families.of[copy].tables)
        if route not in self._filters:
            self._filters[route] = any(
                difference.pattern in (Pattern.FILTER, Pattern.TIME_WINDOW)
                and not difference.minor
                and difference.candidate is not None
                and difference.candidate.model == copy.model
                for difference in self._library.compare(origin, copy).differences
            )
        return self._filters[route]


def _builds_on(library: Library, later: Family, earlier: Family) -> bool:
    """Whether one is worked out from the other, as a total is from daily figures."""
    same_columns = earlier.root.base_columns <= later.root.base_columns
    return same_columns and earlier.root.ref.model in library.ancestors(later.root.ref.model)


def _judged(
    library: Library, families: Families, cluster: _Cluster, folds: Folds
) -> tuple[float, str, tuple[Member, ...]]:
    links = {ref: link for family, link in cluster.links.items() for ref in family.columns}
    members = weigh(library, families, judge_members(library, families, cluster.representative.root.ref, links, folds))
    return max(map(_rank, members[1:])), _commonest_name(library, links), members


def _rank(member: Member) -> float:
    """Conflicts, then other divergences, then what is undecided, then what agrees."""
    if member.weighed and not agrees(member.comparison):
        return member.weighed.likelihood
    return -2.0 if agrees(member.comparison) else -1.0


def _commonest_name(library: Library, columns: Iterable[ColumnRef]) -> str:
    votes = Counter[str]()
    for ref in columns:
        votes[ref.column] += 3 if library.is_final(ref.model) else 1
    return min(votes, key=lambda name: (-votes[name], len(name), name))
