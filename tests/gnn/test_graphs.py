import numpy as np
import pytest
from traces import run

import agentlab as al
from agentlab.gnn.building import Builder
from agentlab.gnn.themes import theme_of
from agentlab.judge.assessment import assessment


def refund(number, calls=("get_order", "issue_refund"), **fields):
    made = [(name, {"order": "SO-1001"}, '{"order": "SO-1001", "total": 48.5}') for name in calls]
    return run("Refund order SO-1001", made, "I refunded 48.5.", id=f"r{number}", **fields)


def builder(runs, encoder):
    scope = al.load(runs, encoder=encoder)._scope()
    return Builder(scope, assessment(scope))


@pytest.fixture(scope="module")
def shop(tiny_encoder):
    return builder([*map(refund, range(4)), refund(4, ["get_order"])], tiny_encoder)


def field(graphs, kind, name):
    return graphs.nodes[kind].x[:, graphs.nodes[kind].fields.index(name)]


def test_outcomes_tags_and_versions_are_never_inputs(shop, tiny_encoder):
    told = [refund(n, outcome="success", version=f"v{n}", channel=str(n)) for n in range(4)]
    other = builder([*told, refund(4, ["get_order"], outcome="failure")], tiny_encoder).graphs()
    for kind, nodes in shop.graphs().nodes.items():
        np.testing.assert_array_equal(nodes.x, other.nodes[kind].x)
    assert (shop.graphs().words != other.words).nnz == 0


def test_a_skipped_tool_is_a_node_and_figures_are_edges(shop):
    graphs = shop.graphs().take(np.array([4, 0]))
    assert list(graphs.column("name", "tool")) == ["get_order", "issue_refund"] * 2
    assert list(field(graphs, "tool", "tool_skipped")) == [0, 1, 0, 0]
    informs = set(zip(*graphs.edges["step", "informs", "step"].ends.tolist(), strict=True))
    assert informs == {(0, 2), (2, 3), (4, 6), (4, 8), (6, 9)}
    assert graphs.edges["step", "calls", "tool"].ends.tolist() == [[2, 6, 8], [0, 2, 3]]


@pytest.mark.parametrize(
    ("kind", "shown_by"),
    [
        ("argument", "call.unusual"),
        ("omission", "peer_order.unusual"),
        ("result", "same_result.unusual"),
        ("figure", "invented"),
    ],
)
def test_a_planted_fault_shows_at_its_step_and_leaves_real_runs_alone(shop, kind, shown_by):
    graphs, positions = shop.planted(np.arange(4), [kind], 20, seed=0)
    real, copies = graphs.take(np.arange(5)), graphs.take(np.arange(5, len(graphs)))
    np.testing.assert_array_equal(real.nodes["step"].x, shop.graphs().nodes["step"].x)
    faulty = copies.column("position", "step") == positions[copies.nodes["step"].graph]
    assert faulty.sum() == len(positions) > 5
    assert field(copies, "step", shown_by)[faulty].mean() > 0.5


def test_every_field_has_a_meaning(shop):
    names = [name for nodes in shop.graphs().nodes.values() for name in nodes.fields]
    assert len(set(map(theme_of, names))) > 60
