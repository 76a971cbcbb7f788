"""What the survey runs: its inputs, one call of everything public, and one breach of each limit.

A step is a line of Python. It may use the names that earlier steps assign.
"""

# Each makes the simulation that all calls then work on. All have at least one treatment.
SMALL = "simulate(8, interventions=2)"
HARD = {
    "Dense": "simulate(16, degree=10, interventions=2)",
    "Hubs": "simulate(hubs(100), rows=500, interventions=2)",
    "Noise": "simulate(100, degree=0, rows=500, interventions=2)",
    "Conditions": "simulate(12, interventions=2000, treated_rows=10)",
    "Wide": "simulate(200, rows=30, interventions=2, treated_rows=5)",
    "Tenfold": "simulate(110, rows=10_000, interventions=70, treated_rows=1000)",
    "1,000": "simulate(1000, rows=2000, interventions=2, treated_rows=100)",
    "5 million": "simulate(12, rows=1_250_000, interventions=3)",
}

COMMANDS = """
command("demo")
command("discover", csv, *flags, "--output", "saved.nc")
command("gies", csv, *flags)
command("effect", "saved.nc", a, b)
command("check", "saved.nc", csv)
command("report", "saved.nc", csv, "--no-checks")
"""

# Where the default fit is stopped, later steps use the short one on the true skeleton.
CALLS = """
study = cb.Study(data, "condition", targets)
cb.Study(data, "condition", targets, transform="normal_scores").statistics
cb.Study.from_mask(values, mask).statistics
cb.Study.from_anndata(adata, "condition", targets)
cb.Study.from_partitions(parquet, "condition", targets)
cb.read_table(parquet)
cb.Knowledge(tiers=[cb.Tier(order[:2]), order[2:]]).constraints(order)
cb.log_score(study, truth, score=cb.BGe())
greedy = cb.gies(study)
cb.order_search(study, prior=cb.Sparse())
post = cb.discover(study, knowledge=skeleton, method=cb.MCMC(chains=2, max_sweeps=64))
post = cb.discover(study, random_seed=0)
post.edges()
post.treatments()
post.mechanism_change
post.sample_graphs()
post.ancestor_probability()
post.best_graph(), post.summary_graph()
post.to_networkx(), post.to_dot()
post.to_datatree()
repr(post), post._repr_html_()
saved = post.save("fit.nc") or "fit.nc"
cb.load(saved)
effect = cb.causal_effect(post, a, b)
effects = cb.causal_effect(post, a)
cb.summarize(effects)
prediction = cb.predict(post, do={a: 2.0})
ranking = cb.rank_experiments(post)
cb.check(post, study, checks=["duplicates", "residuals", "targets"])
essential = truth.essential_graph()
essential.consistent_dag().is_equivalent(truth)
cb.Graph.from_edges(truth.directed_edges).to_dot()
cb.datasets.random_dag(len(order))
cb.metrics.shd(greedy, truth, essential=True)
cb.metrics.expected_shd(post, truth, essential=True)
cb.metrics.expected_counts(post, truth), cb.metrics.precision_recall(post, truth)
cb.metrics.auroc(post, truth), cb.metrics.aupr(post, truth)
cb.metrics.aid(post, truth)
cb.metrics.sid(post, truth)
cb.metrics.compare({"a": post, "b": greedy}, truth)
cb.metrics.compare_edges({"a": post, "b": greedy}, truth)
cb.models.varsortability(study, truth)
draw(cb.plots.graph(post, reference=truth, layout="layered"))
draw(cb.plots.edge_matrix(post, reference=truth))
draw(cb.plots.mechanism_change(post))
draw(cb.plots.scatter(study, a, b))
cb.models.ordered(declared, order)
cb.models.notears(declared)
model = cb.models.dag(declared, truth)
"""

# These repeat the fits above many times, or their cost does not depend on the shape of the table.
SMALL_CALLS = """
cb.datasets.sachs()
cb.datasets.simulate(8, interventions=2)
cb.Perfect(a), cb.Shift(a), cb.Soft(a), cb.Activity(a), cb.Unknown()
cb.all_dags(order[:4])
cb.rank_dags(values.iloc[:, :4])
essential.equivalent_dags()
cb.discover(values > 0, score=cb.BDeu())
cb.discover(cb.ScoreTable.read_jkl(jkl))
cb.check(post, study)
cb.bag(post, study)
cb.compare_interventions(study)
draw(cb.plots.graphs({"a": post, "b": greedy}))
draw(cb.plots.treatments(post))
draw(cb.plots.responses(post))
cb.report(post, study, "report.html", checks=False)
draw(cb.plots.effect(effect))
draw(cb.plots.effects(effects))
draw(cb.plots.prediction(prediction))
draw(cb.plots.experiments(ranking))
idata = cb.models.fit(model, random_seed=0)
cb.models.diagnostics(idata)
cb.models.edge_probability(idata)
cb.models.loo(idata)
cb.models.with_log_likelihood(idata)
cb.models.compare({"a": idata, "b": idata})
cb.models.chain_graphs(idata, declared)
draw(cb.plots.chains(idata))
cb.models.do(model, {a: 2.0}), cb.models.node_names(order)
cb.models.acyclicity(truth.matrix * 1.0)
cb.models.pair(declared, a, b)
cb.models.compare_pair(declared, a, b, random_seed=0)
shifted = cb.models.fit(cb.models.dag(declared, truth, shifts=True), draws=200, random_seed=0)
cb.models.changes(shifted)
"""

# Made when a step first names them, and not timed.
GIVEN = {
    "data": "sim.data",
    "values": "data.drop(columns='condition')",
    "mask": "sim.mask",
    "targets": "sim.targets",
    "truth": "sim.graph",
    "order": "list(truth.topological_order())",
    "a": "order[0]",
    "b": "order[-1]",
    "skeleton": "cb.Knowledge(allowed=truth.directed_edges)",
    "post": "cb.discover(study, knowledge=skeleton, method=cb.MCMC(chains=2, max_sweeps=64))",
    "declared": "sim.study(declared=True)",
    "adata": "as_anndata(values, data)",
    "parquet": "data.to_parquet('table.parquet') or 'table.parquet'",
    "jkl": "cb.ScoreTable({'x': {(): 0, ('y',): 1}, 'y': {(): 0}}).write_jkl('a.jkl') or 'a.jkl'",
    "csv": "data.to_csv('table.csv', index=False) or 'table.csv'",
    "flags": "[f'--target={name}={aims[0]}' for name, aims in targets.items()]",
}

# What is too large, how to make it as `x` (not timed), and the call that must refuse it.
BREACHES = [
    ("5,001 variables", "noise(50, 5001)", "cb.Study(x)"),
    ("17,000 columns in a file", "noise(9, 17_000).to_csv('w.csv')", "cb.read_table('w.csv')"),
    (
        "100 million rows in memory",
        "pd.DataFrame(np.broadcast_to(0.0, (10**8, 12)), copy=False)",
        "cb.Study(x)",
    ),
    ("31 levels", "noise(31, 2).astype(str).add('a').iloc[[*range(31)] * 2]", "cb.Study(x)"),
    ("501 levels of a covariate", "labelled(501, 2)", "cb.Study(x, covariates='condition')"),
    (
        "500 levels of a covariate, 2 million rows",
        "labelled(500, 2, rows=4000)",
        "cb.Study(x, covariates='condition')",
    ),
    (
        "10,001 conditions out of core",
        "labelled(10_001, 2).to_parquet('c.parquet')",
        "cb.Study.from_partitions('c.parquet', 'condition')",
    ),
    (
        "1,000 variables in 1,000 conditions",
        "labelled(1000, 1000)",
        "cb.discover(cb.Study(x, 'condition'))",
    ),
    ("2,001 variables, sampler", "noise(50, 2001)", "cb.discover(x)"),
    ("2,001 variables, order search", "noise(50, 2001)", "cb.order_search(x)"),
    ("27 variables, exact", "noise(50, 27)", "cb.discover(x, method='exact')"),
    ("2,000 variables, exact", "noise(2500, 2000)", "cb.discover(x, method='exact')"),
    ("26 variables, exact", "noise(50, 26)", "cb.discover(x, method='exact')"),
    ("A million chains", "cb.MCMC(chains=10**6)", "cb.discover(study, method=x)"),
    ("5,000 variables, GIES", "noise(50, 5000)", "cb.gies(x)"),
    ("27 variables, kinds", "simulate(27, interventions=1).study()", "cb.compare_interventions(x)"),
    ("31 targets, kinds", "simulate(8, interventions=31).study()", "cb.compare_interventions(x)"),
    ("6 variables, all DAGs", "order[:6]", "cb.all_dags(x)"),
    ("6 variables, ranked DAGs", "noise(50, 6)", "cb.rank_dags(x)"),
    ("A class of 30! DAGs", "complete(30)", "x.equivalent_dags()"),
    ("A class of 20 joined 6-cliques", "joined_cliques(20, 6)", "x.equivalent_dags()"),
    ("The class of 30! DAGs, SID", "complete(30)", "cb.metrics.sid(x, x.consistent_dag())"),
    ("A billion graphs", "post", "x.sample_graphs(10**9)"),
    ("A billion graphs, ancestors", "post", "x.ancestor_probability(10**9)"),
    ("A billion effects", "post", "cb.causal_effect(x, draws=10**9)"),
    ("A billion predictions", "post", "cb.predict(x, draws=10**9)"),
    ("A billion worlds", "post", "cb.rank_experiments(x, draws=10**9)"),
    ("A billion resamples", "post", "cb.bag(x, study, resamples=10**9)"),
    ("A billion simulated rows", "10**9", "simulate(rows=x)"),
    ("A million simulated variables", "10**6", "simulate(x)"),
    ("201 variables, PyMC", "noise(50, 201)", "cb.models.notears(x)"),
    ("A billion NUTS draws", "cb.models.pair(study, a, b)", "cb.models.fit(x, draws=10**9)"),
    ("301 nodes in a figure", "cb.datasets.random_dag(301)", "cb.plots.graph(x)"),
    ("4,950 arrows in a figure", "complete(100).consistent_dag()", "cb.plots.graph(x)"),
    ("65 panels", "{str(n): truth for n in range(65)}", "cb.plots.graphs(x)"),
    ("301 rows of a matrix", "cb.datasets.random_dag(301)", "cb.plots.edge_matrix(x)"),
    (
        "21 conditions in a scatter plot",
        "cb.Study(labelled(21, 2), 'condition')",
        "cb.plots.scatter(x, 'x0', 'x1')",
    ),
    (
        "182 effects in a figure",
        "cb.causal_effect(cb.discover(noise(50, 14)), draws=10)",
        "cb.plots.effects(x, threshold=0)",
    ),
]
BEFORE_BREACHES = """
cb.models.fit, cb.plots.graph
study = sim.study()
post = cb.discover(study)
cap_memory()
"""
