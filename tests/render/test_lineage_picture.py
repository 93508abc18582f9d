from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from custodian_dagster.model.entity import Entity
from custodian_dagster.render.html.lineage_picture import lineage_picture
from tests.support.aspects import urn
from tests.support.report import dataset, subject_of


def picture(entities, root, echoes):
    return lineage_picture(subject_of(entities), urn(root), [urn(name) for name in echoes], lambda urn: None)


def test_the_way_to_an_echo_and_a_dashboard_is_drawn_from_left_to_right():
    board = Entity("urn:li:dashboard:(looker,1)", "dashboard", "Sales", upstreams=(urn("mart"),))
    drawn = picture(
        [dataset("mart", "stg"), board, dataset("raw"), dataset("stg", "raw"), dataset("apart")], "raw", ["mart"]
    )
    assert [node.name for node in sorted(drawn.nodes, key=lambda node: node.x)] == ["raw", "stg", "mart", "Sales"]
    assert (len(drawn.edges), drawn.echoes_left_out, drawn.others_left_out) == (3, 0, False)


def test_forty_echoes_are_summarised_and_leave_room_for_a_dashboard():
    echoes = [f"child_{number}" for number in range(40)]
    board = Entity("urn:li:dashboard:(looker,1)", "dashboard", "Sales", upstreams=(urn("child_39"),))
    drawn = picture([dataset("raw"), *(dataset(name, "raw") for name in echoes), board], "raw", echoes)
    names = [node.name for node in drawn.nodes]
    assert len(names) == 14 and "Sales" in names
    assert drawn.echoes_left_out == 40 - 12


@given(st.lists(st.lists(st.integers(0, 19), max_size=3), min_size=20, max_size=20))
def test_no_boxes_overlap_in_any_graph_cycles_included(reads):
    entities = [dataset("t" * (1 + own), *("t" * (1 + other) for other in others)) for own, others in enumerate(reads)]
    drawn = picture(entities, "t", ["t" * 20])
    for a, b in combinations(drawn.nodes, 2):
        assert abs(a.y - b.y) >= a.height or a.x + a.width < b.x or b.x + b.width < a.x
    assert len(drawn.edges) >= len(drawn.nodes) - 1
    assert all(node.x + node.width < drawn.width and node.y + node.height < drawn.height for node in drawn.nodes)
