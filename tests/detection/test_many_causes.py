"""The shortcuts that keep hubs and chains linear give what the long way round gives."""

from datetime import timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from custodian_dagster.detectors.freshness.model.promises import MaxAge
from custodian_dagster.detectors.freshness.model.verdicts import Reason, State, Verdict
from custodian_dagster.detectors.freshness.rules.attribution import Basis, attribute
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.reach import Reach
from tests.support.freshness import NOW, dataset, estate_of

NAMES = st.sampled_from("abcdefg")
TIMES = st.none() | st.integers(0, 5).map(lambda days: NOW - timedelta(days=days))
VERDICTS = st.builds(
    Verdict,
    state=st.sampled_from([State.STALE, State.STALE, State.STALE, State.FRESH]),
    reason=st.sampled_from([Reason.TOO_OLD, Reason.TOO_OLD, Reason.EMPTIED]),
    evidence=st.just(""),
    newest=TIMES,
    at_most=TIMES,
)


@settings(max_examples=300)
@given(
    st.dictionaries(NAMES, VERDICTS, min_size=3),
    st.lists(st.integers(1, 3), min_size=7, max_size=7),
    st.sets(st.tuples(NAMES, NAMES), min_size=5),
)
def test_the_parent_that_is_chosen_is_the_best_of_all_that_could_be_tried(verdicts, limits, edges):
    promises = {name: MaxAge(timedelta(days=days)) for name, days in zip("abcdefg", limits, strict=True)}
    found = attribute(verdicts, promises, lambda name: sorted(up for up, down in edges if down == name))
    for name, attribution in found.items():
        child, reached = verdicts[name], [name]
        for each in reached:
            if each == name or each not in verdicts:
                reached += [up for up, down in edges if down == each and up not in reached]
        nearest = sorted(each for each in reached[1:] if each in verdicts)
        stale = [each for each in nearest if verdicts[each].state is State.STALE]
        time, ranked = child.newest or child.at_most, []
        for each in stale:
            newest = verdicts[each].newest
            explains = not (newest and time) or time >= min(promises[one].needs(newest) for one in (name, each))
            if verdicts[each].reason is Reason.EMPTIED if child.reason is Reason.EMPTIED else explains:
                ranked.append((abs(newest - child.newest) if newest and child.newest else timedelta.max, each))
        assert attribution.parents == ((min(ranked)[1],) if ranked else tuple(stale or nearest))
        assert (attribution.basis in (Basis.ECHO, Basis.CYCLE)) == bool(ranked)


def test_in_a_flood_of_causes_the_walk_stops_short_says_so_and_misses_no_model():
    chain = [dataset("t0")]
    for number in range(1, 100):
        chain.append(dataset(f"t{number}", upstreams=(chain[-1].urn,)))
    model = Entity("urn:li:mlModel:(urn:li:dataPlatform:mlflow,m,PROD)", "mlModel", "m", upstreams=(chain[-1].urn,))
    estate, below = estate_of(*chain, model), [each.urn for each in chain[1:]]
    assert Reach(estate, causes=100).downstream([chain[0].urn]) == ([*below, model.urn], ())
    urns, facts = Reach(estate, causes=5000).downstream([chain[0].urn])
    assert urns == [*below[:30], model.urn] and "only what is nearest" in dict(facts)["Reach"]
