"""The expected text is one that dagitty's own parser read back as the same graph."""

import pytest

import causalbayes as cb
from causalbayes.errors import InputError


def test_every_kind_of_edge_and_name():
    kinds = {"undirected": [("y", "u")], "bidirected": [("u", "v")], "covariates": ["age"]}
    graph = cb.Graph.from_edges([('a "é"', "y")], **kinds)
    lines = graph.to_dagitty('a "é"', "y", slopes={('a "é"', "y"): -0.5}).splitlines()
    assert lines[:3] == ["pdag {", r'"a \"é\"" [exposure]', "y [outcome]"]
    assert lines[-4:] == [r'"a \"é\"" -> y [beta="-0.5"]', "y -- u", "u <-> v", "}"]
    assert {"age [adjusted]", "age -> v"} < set(lines)
    with pytest.raises(InputError, match="cannot spell"):
        cb.Graph.from_edges([("a\nb", "y")]).to_dagitty()


def test_a_posterior_exports_its_slopes_and_stands_for_its_graph():
    sim = cb.datasets.simulate([("x", "y")], interventions=2, random_seed=1)
    post = cb.discover(sim.study(), model="dag")
    assert f'x -> y [beta="{post.edges()["slope"][0]:.4g}"]' in post.to_dagitty()
    assert cb.log_score(sim.study(), post) == cb.log_score(sim.study(), sim.graph)
    assert cb.datasets.simulate(post).graph == sim.graph
    undecided = cb.discover(sim.data[:200].drop(columns="condition"))
    with pytest.raises(InputError, match=r"best_dag\(\)"):
        cb.log_score(sim.study(), undecided)
