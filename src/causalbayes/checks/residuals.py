"""Skew, heavy tails and curves; the transform that helps; and the arrows that flip with it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import shortest_path

from causalbayes.checks.audit import Audit, Plan, passed, skipped
from causalbayes.common.arrays import Floats
from causalbayes.common.display import some
from causalbayes.common.findings import Finding
from causalbayes.mechanisms.coding.bends import bend_tests
from causalbayes.mechanisms.gaussian.findings import helpful_transform, noise_finding
from causalbayes.posterior.posterior import linear_levels
from causalbayes.posterior.refits import refitted_edges

_LIKELY = 0.8
_MATTERS = 0.02  # The share of the residual variance.


def check_residuals(audit: Audit, rng: np.random.Generator) -> Finding | Plan:
    """Look at the noise, and refit under the transform that would help it."""
    study, names = audit.modelled.study.sample, np.array(audit.study.variables)
    linear_levels(audit.posterior, "A residual")
    shape, curved = study.shape, _unfollowed_curves(audit)
    if np.isinf(shape.kurtosis_error):
        return skipped("No condition has enough rows to show the shape of the noise.")
    table = pd.DataFrame(
        {
            "variable": names,
            "skewness": shape.skewness,
            "kurtosis": shape.kurtosis,
            "curved_share": curved.max(axis=0),
            "curved_in": [", ".join(names[column > 0]) for column in curved.T],
        }
    )
    flat = np.zeros(len(names))
    skewed, heavy = shape._replace(kurtosis=flat).misfit, shape._replace(skewness=flat).misfit
    faults = []
    if skewed.any():
        faults.append(f"Skewed (up to {abs(shape.skewness).max():.1f}): {some(names[skewed])}.")
    if heavy.any():
        worst = shape.kurtosis.max()
        faults.append(f"Heavy-tailed (excess kurtosis up to {worst:.1f}): {some(names[heavy])}.")
    if curved.any():
        bends = audit.pairs(curved > 0, share=curved).sort_values("share", ascending=False)
        faults.append(
            f"Curved: {some(f'{row.effect} in {row.cause}' for row in bends.itertuples())}, so an "
            "effect is the average slope over the range that was seen."
        )
    if not faults:
        return passed("The noise shows no marked skew, heavy tails or curves.", table=table)

    transform = helpful_transform(study)
    finding = replace(noise_finding(" ".join(faults), transform), table=table)
    if transform is None or not audit.study.in_memory:
        return finding
    task = partial(refitted_edges, audit.posterior, study.transformed(transform), rng)
    return Plan([task], partial(_with_flips, audit, finding))


def _unfollowed_curves(audit: Audit) -> Floats:
    """Return by (cause, effect) the share of the residual in a bend that the fit has left."""
    rows, dag = audit.modelled.study.sample.rows, audit.posterior.graphs.best()
    tests = bend_tests(rows.joined, rows.codes, np.arange(len(dag)), dag)
    # Under skewed noise, a cause is curved in its effect.
    shown = tests.real & (tests.share > _MATTERS) & np.isinf(shortest_path(dag, unweighted=True)).T
    return np.asarray(tests.share * shown)


def _with_flips(audit: Audit, finding: Finding, fits: list[Floats]) -> Finding:
    before, (after,) = audit.posterior.fit.marginals.edge, fits
    was, now = before + before.T, after + after.T
    changes = [
        f"{verb} {audit.arrows(chosen, link)}"
        for verb, link, chosen in [
            ("reverses", "->", (before > _LIKELY) & (after.T > 0.5)),
            ("removes", "-", np.triu((was > _LIKELY) & (now < 0.5))),
            ("adds", "-", np.triu((now > _LIKELY) & (was < 0.5))),
        ]
        if chosen.any()
    ]
    outcome = f"The transform that helps {'; '.join(changes) or 'flips no arrow'}."
    return replace(finding, finding=f"{finding.finding} {outcome}")
