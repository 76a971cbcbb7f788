"""The defaults on real data, beside the DAG model, GIES and the empty graph.

docs/benchmarks/scoreboard.md defines the measures.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import print_table, timed
from scoreboard_sets import LOADERS
from screen_sets import SCREENS, held_out_scores

import causalbayes as cb
from causalbayes.errors import ConvergenceWarning, InputError, ModelWarning

SURE, LIKELY = 0.95, 0.5
DRAWS = 400
METHODS = ("default", "dag", "gies", "empty")
PEERS = {"andrey DG": "local_score_degen_gauss", "andrey CG": "local_score_cond_gauss"}


class Answer(NamedTuple):
    """One fit. Both `arrows` and what `effects(causes)` returns are by (cause, effect)."""

    arrows: np.ndarray
    effects: Callable
    seconds: float = 0.0
    model: str = ""
    converged: bool = True


def by_discover(experiment, model):
    post, _, seconds = timed(
        lambda: cb.discover(experiment.study(), model=model, threads=1, progressbar=False)
    )

    def effects(causes):
        if post.model == "screen":  # It guesses nothing about a target that it has not seen.
            return pd.DataFrame(0.0, causes, list(post.variables))
        draws = cb.causal_effect(post, causes, draws=DRAWS, random_seed=0)
        return draws.mean("draw").to_pandas()

    return Answer(post.edge_probability.to_numpy(), effects, seconds, post.model, post.converged)


def by_gies(experiment):
    result, _, seconds = timed(lambda: cb.gies(experiment.study()))
    return by_graph(experiment, result.graph, seconds)


def by_andrey(experiment, score):
    """Run andrey-core's GES with a score for mixed data. It takes only complete observations."""
    import andrey
    from gies import peer_graph

    if experiment.targets:
        raise InputError("Its mixed scores take no treatments.")
    values = experiment.values.dropna()
    with warnings.catch_warnings(action="ignore"):
        result, _, seconds = timed(lambda: andrey.ges(values, score_func=score))
    return by_graph(experiment, peer_graph(result, list(values)), seconds)


def by_graph(experiment, graph, seconds):
    # An undirected edge is an even bet on its two arrows.
    arrows = graph.matrix / (1 + (graph.matrix & graph.matrix.T))
    return Answer(arrows, lambda _: least_squares(experiment, graph.consistent_dag()), seconds)


def least_squares(experiment, dag):
    """Return a DAG's total effects, fitting each equation where its variable was no target."""
    values = experiment.values
    slopes = pd.DataFrame(0.0, values.columns, values.columns)
    for child in values:
        aimed = [condition for condition, aims in experiment.targets.items() if child in aims]
        parents = list(dag.parents(child))
        free = values.loc[~experiment.table["condition"].isin(aimed), [*parents, child]]
        free -= free.mean()
        slopes.loc[parents, child] = np.linalg.lstsq(free[parents], free[child])[0]
    return pd.DataFrame(np.linalg.inv(np.eye(len(slopes)) - slopes), slopes.index, slopes.columns)


@cache
def answer(experiment, method):
    if method == "empty":
        names = experiment.values.columns
        nothing = pd.DataFrame(0.0, names, names)
        return Answer(nothing.to_numpy(), lambda _: nothing)
    if method in PEERS:
        return by_andrey(experiment, PEERS[method])
    if method == "gies":
        return by_gies(experiment)
    return by_discover(experiment, "auto" if method == "default" else method)


def arrow_scores(data, fits):
    stated = np.concatenate([fit.arrows.ravel() for fit in fits])
    truth = np.concatenate([known.to_numpy().ravel() for _, known in data.judged])
    opposite = np.concatenate([known.to_numpy().T.ravel() for _, known in data.judged])
    sure = stated > SURE
    return (
        sure.sum(),
        (sure & (truth == 1)).sum(),
        (sure & (truth == 0)).sum(),
        (sure & (truth == 0) & (opposite == 1)).sum(),
        f"{((stated - truth) ** 2).sum():.1f}" if data.is_graph else None,
    )


def half_scores(data, fits):
    one, other = (fit.arrows for fit in fits)
    sure = (one > SURE) | (other > SURE)
    turned = ((one > SURE) & (other.T > LIKELY)) | ((other > SURE) & (one.T > LIKELY))
    unseen = zip(fits, reversed(data.halves), strict=True)
    missed, moved = np.sum([squared_errors(fit, half) for fit, half in unseen], axis=0)
    return (
        sure.sum(),
        (sure & (np.minimum(one, other) > LIKELY)).sum(),
        turned.sum(),
        f"{np.sqrt(missed / moved):.2f}" if moved else None,
    )


def squared_errors(fit, unseen):
    """Predict how far the means move from how far the target's did; also score "no effect"."""
    values, control = unseen.values, unseen.is_control
    single = {c: a[0] for c, a in unseen.targets.items() if len(a) == 1 and isinstance(a[0], str)}
    if not single or len(values.select_dtypes("category").columns):
        return 0.0, 0.0
    baseline = (values[control] if control.any() else values).mean()
    changes = values.groupby(unseen.table["condition"]).mean() - baseline
    effects, sd = fit.effects(sorted(set(single.values()))), values.std()
    missed = moved = 0.0
    for condition, target in single.items():
        change = changes.loc[condition]
        error = change - effects.loc[target] * change[target]
        missed += ((error / sd).drop(target) ** 2).sum()
        moved += ((change / sd).drop(target) ** 2).sum()
    return missed, moved


class Measure(NamedTuple):
    title: str
    columns: tuple
    experiments: Callable
    scores: Callable


MEASURES = {
    "reference": Measure(
        "Against a reference",
        ("Sure", "Right", "Wrong", "Of those, reversed", "Brier"),
        lambda data: [experiment for experiment, _ in data.judged],
        arrow_scores,
    ),
    "halves": Measure(
        "One half against the other",
        ("Sure in either", "Replicated", "Contradicted", "Held-out error"),
        lambda data: data.halves,
        half_scores,
    ),
}


def rows(measure, sets, methods):
    for name, data in sets.items():
        experiments, is_repeat = measure.experiments(data), False
        for method in methods if experiments else ():
            if method == "dag" and is_repeat:
                continue
            row = {"Data": name, "Method": method} | dict.fromkeys([*measure.columns, "CPU s"])
            try:
                fits = [answer(experiment, method) for experiment in experiments]
            except InputError as refusal:
                yield row | {"Note": "Refused: " + " ".join(str(refusal).split()).replace("|", "/")}
                if method == "default":
                    break  # No other method takes what the default refuses.
                continue
            if method == "default":
                models = sorted({fit.model for fit in fits})
                row["Method"] = f"default ({', '.join(models)})"
                is_repeat = models == ["dag"]
            row |= zip(measure.columns, measure.scores(data, fits), strict=True)
            row["CPU s"] = f"{sum(fit.seconds for fit in fits):.1f}"
            yield row | {"Note": None if all(fit.converged for fit in fits) else "Not converged"}


def warm_up(methods):
    """Load the compiled code, so that the first data set does not pay for it."""
    study = cb.datasets.simulate(3, interventions=2, random_seed=0).study()
    cb.gies(study)
    cb.discover(study, method="mcmc", progressbar=False)
    cb.discover(study, model="auto" if "default" in methods else "dag", progressbar=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    some = partial(parser.add_argument, nargs="+")
    some("--sets", choices=LOADERS, default=list(LOADERS), metavar="SET", help=", ".join(LOADERS))
    some("--methods", choices=[*METHODS, *PEERS], default=METHODS)
    some("--measures", choices=(every := [*MEASURES, "screens"]), default=every)
    some("--no-halves", choices=LOADERS, default=[], metavar="SET", help="spare these two fits")
    options = parser.parse_args()
    try:
        sets = {name: LOADERS[name](options.data) for name in options.sets}
    except FileNotFoundError as error:
        parser.error(f"there is no file {error.filename}; choose other --sets, or another --data")
    for category in ModelWarning, ConvergenceWarning:
        warnings.simplefilter("ignore", category)
    warm_up(options.methods)
    for name in options.measures:
        if name == "screens":
            screens = {key: load(options.data) for key, load in SCREENS.items() if key in sets}
            scores = (
                {"Data": key} | row for key in screens for row in held_out_scores(screens[key])
            )
            print_table("Unseen cells of a screen", scores)
            continue
        spared = options.no_halves if name == "halves" else ()
        chosen = {key: data for key, data in sets.items() if key not in spared}
        print_table(MEASURES[name].title, rows(MEASURES[name], chosen, options.methods))


if __name__ == "__main__":
    main()
