"""Pairs of treatments predicted from single ones, and replication, on real data. Needs --data."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import main
from scoreboard_sets import read

import causalbayes as cb
from causalbayes.errors import ConvergenceWarning


def scored(name, predicted, observed):
    values, truth = np.ravel(predicted), np.ravel(observed)
    return {
        "Prediction": name,
        "Correlation": f"{np.corrcoef(values, truth)[0, 1]:.3f}",
        "Squared error removed": f"{1 - ((values - truth) ** 2).sum() / (truth @ truth):.0%}",
    }


def shifts(post, **asked):
    drawn = cb.predict(post, **asked, noise=False, draws=1000, random_seed=1)
    return (drawn.mean("draw") - drawn.baseline).to_pandas()


def korkut(options):
    """Drug pairs in melanoma cells."""
    folder = Path(options.data) / "korkut_melanoma"
    doses = pd.read_csv(folder / "doses.csv").columns.drop("condition")
    table = read(folder, doses).table.set_index("condition")
    pairs = {name: name.split(",") for name in table.index if "," in name}
    singles, observed = table.drop(index=list(pairs)), table.loc[list(pairs)]
    yield scored("The sum", [singles.loc[both].sum() for both in pairs.values()], observed)
    # The values are log ratios to untreated cells, so those are a row of zeros.
    rows = singles.reindex([*singles.index, "control"], fill_value=0.0).reset_index()
    study = cb.Study(rows, "condition", dict.fromkeys(singles.index, cb.Unknown()))
    for arguments in {"method": cb.MCMC(max_sweeps=200)}, {"model": "screen"}:
        post = cb.discover(study, **arguments)
        predicted = [shifts(post, conditions=both) for both in pairs.values()]
        yield scored(f"`predict`, {post.model} model", predicted, observed)


def sahin(options):
    """Double knock-downs in breast cancer cells."""
    whole, doubles = read(Path(options.data) / "sahin_erbb"), ["ERBB1_2", "ERBB1_3", "ERBB2_3"]
    means = whole.values.drop(columns="egf").groupby(whole.table["condition"]).mean()
    seen, judged = means - means.loc["MOCK"], means.columns.drop(["ERBB1", "ERBB2"])
    observed = seen.loc[doubles, judged]
    # Of the three receptors, only ERBB1 was knocked down alone, and ERBB3 was not measured.
    known = {name: ["ERBB1"] * ("ERBB1" in name) for name in doubles}
    yield scored("The sum", [seen.loc[known[name], judged].sum() for name in doubles], observed)
    singles = whole.subset(~whole.table["condition"].isin(doubles))
    study = cb.Study(singles.table, "condition", singles.targets, covariates="egf", missing="drop")
    for model in "auto", "dag":
        post = cb.discover(study, model=model)
        for sets_erbb2 in False, True:
            held = {n: {"ERBB2": means.loc[n, "ERBB2"]} for n in doubles if sets_erbb2 and "2" in n}
            predicted = [shifts(post, conditions=known[n], do=held.get(n))[judged] for n in doubles]
            name = f"`predict`, {post.model} model{', with ERBB2 set' * sets_erbb2}"
            yield scored(name, predicted, observed)


def sachs(options):
    """Five inhibitors, repeated on another background."""
    whole = read(Path(options.data) / "sachs14")
    labels = whole.table["condition"]
    first, second = (
        whole.subset(~labels.str.contains(r"icam2\+")),
        whole.subset(labels.str.contains("icam2")),
    )
    for model in "auto", "dag":
        post = cb.discover(first.study().transformed("log"), model=model)
        result = cb.replication(post, second.study().transformed("log"))
        tables = {"Arrows": result.arrows, "Responses": result.responses}
        held = {n: f"{(t['verdict'] == 'holds').sum()} of {len(t)}" for n, t in tables.items()}
        yield {"Model": post.model, **held, "Correlation of responses": result.correlation}


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    main(korkut, sahin, sachs)
