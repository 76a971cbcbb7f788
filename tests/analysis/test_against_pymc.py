import numpy as np
import pymc as pm

import causalbayes as cb


def test_predictions_for_a_fixed_graph_match_pm_do():
    edges = [("a", "b"), ("b", "c"), ("a", "c")]
    graph = cb.Graph.from_edges(edges)
    data = cb.datasets.simulate(graph, rows=400, random_seed=1).data.iloc[:, :3] * [1, 5, 0.2] + 3
    post = cb.discover(data, knowledge=cb.Knowledge(required=edges))
    model = cb.models.dag(data, graph)
    fit = cb.models.fit(model, draws=250, random_seed=1, progressbar=False)

    def under(value):
        drawn = pm.sample_posterior_predictive(
            fit,
            model=pm.do(model, {"a": np.full(len(data), value)}),
            var_names=["b", "c"],
            random_seed=1,
            progressbar=False,
            compile_kwargs={"mode": "FAST_COMPILE"},
        )
        return np.array([drawn["posterior_predictive"][name] for name in "bc"]).reshape(2, -1, 400)

    low, high = under(3.0), under(5.0)
    ours = cb.predict(post, {"a": 5.0}, variables=["b", "c"], draws=40_000, random_seed=1)
    sd = high.std(axis=(1, 2))
    np.testing.assert_allclose(ours.mean("draw") / sd, high.mean(axis=(1, 2)) / sd, atol=0.03)
    np.testing.assert_allclose(ours.std("draw"), sd, rtol=0.03)

    theirs = (high - low).mean(axis=2) / 2  # The seed is shared, so the noise cancels.
    effects = cb.causal_effect(post, "a", ["b", "c"], random_seed=1)
    sd = theirs.std(axis=1)
    np.testing.assert_allclose(effects.mean("draw") / sd, theirs.mean(axis=1) / sd, atol=0.2)
    np.testing.assert_allclose(effects.std("draw"), sd, rtol=0.15)
