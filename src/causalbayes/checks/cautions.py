"""The checks that are cheap enough to run with every fit."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from causalbayes.checks.assertions import STRONG, Verdict, judge_fit
from causalbayes.checks.controls import control_findings
from causalbayes.checks.design import design_flaws
from causalbayes.checks.rows import serial_dependence
from causalbayes.common.arguments import listing
from causalbayes.common.arrays import Bools, Floats
from causalbayes.common.display import counted, some
from causalbayes.common.findings import UNCONVERGED, Finding
from causalbayes.engines.general.run import DEFAULT_OPTIONS
from causalbayes.mechanisms.base import BoundScore
from causalbayes.mechanisms.prior import StructurePrior
from causalbayes.mechanisms.table.score import ScoreTable
from causalbayes.posterior.fit import Fit
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.study.columns import Column
from causalbayes.study.design import Design
from causalbayes.study.study import Study

_AT_CAP = 0.25  # The probability of a full parent set at which a cap counts as binding.
_CAP_DRAWS = 400
_FEWEST_SWEEPS = 5000  # That a longer run of the general model is advised to make.
# A true kind loses to a simpler one that fits as well, as a knockout of a root does to a shift. So
# a Bayes factor must be overwhelming unless the assertion also moves an arrow.
_OVERWHELMING, _MOVED = 1000.0, 0.2
_STATE_PHRASES = {
    "unchanged": "no effect on it",
    "shifted": "a shift",
    "soft": "a soft change",
    "perfect": "a perfect intervention",
}


def cautioned(fit: Fit, source: Study | ScoreTable) -> GraphPosterior:
    """Check a fit against its assumptions, and make it a posterior that carries the findings."""
    prior = fit.dag.prior
    findings = [*_unconverged(fit), *binding_cap(prior, _at_cap(fit) > _AT_CAP, fit.design)]
    if isinstance(source, ScoreTable):
        return GraphPosterior(fit, findings=tuple(findings))
    assert fit.dag.bound is not None
    linear, modelled = fit.as_modelled(source)
    findings += study_findings(source, modelled, fit.dag.bound, judge_fit(linear, modelled))
    if len(fit.scales) > 1:  # The fit has done what these advise, and its summary says so.
        findings = [found for found in findings if not found.code.startswith("noise")]
    types = {name: Column(kind) for name, kind in source.recipe.types.items()} | {
        name: column if column.type == "ordinal" else Column(column.type)
        for name, column in source.columns.items()
        if column.levels
    }
    return GraphPosterior(
        fit, source.transform, source.covariates, tuple(findings), source.fingerprint, types=types
    )


def _unconverged(fit: Fit) -> Iterator[Finding]:
    if fit.diagnostics is None:
        return
    for found in fit.diagnostics.findings:
        if fit.model == "general" and found.code == f"{UNCONVERGED}_budget":
            # On its own, `method` would select the DAG model.
            sweeps = max(10 * fit.diagnostics.sweeps, _FEWEST_SWEEPS)
            options = f"tolerance={DEFAULT_OPTIONS.tolerance}, max_sweeps={sweeps}"
            advice = f'Pass model="general", method=cb.MCMC({options}).'
            yield Finding(f"{UNCONVERGED}_general", found.finding, advice)
        else:
            yield found


def _at_cap(fit: Fit) -> Floats:
    """Return the probability that each variable has as many parents as the cap allows."""
    families, prior = fit.dag.graphs.families, fit.dag.prior
    if fit.model == "dag":
        full = (families.sets >= 0).sum(axis=1) == prior.max_parents
        return np.bincount(families.child, families.probability * full, prior.size)
    parents = fit.draw_graphs(_CAP_DRAWS, np.random.default_rng(0)).matrices().sum(axis=1)
    return np.asarray((parents == prior.max_parents).mean(axis=0))


def study_findings(
    study: Study, modelled: Study, bound: BoundScore, verdicts: Iterable[Verdict]
) -> Iterator[Finding]:
    """Say where the rows disagree with their description, or, as `modelled`, with the model."""
    yield from contradictions(verdicts, study.design, first_only=True)
    yield from control_findings(study)
    yield from (*study.findings, *serial_dependence(modelled))
    yield from design_flaws(modelled, study)
    yield from bound.findings(modelled)


def binding_cap(prior: StructurePrior, at_cap: Bools, design: Design) -> Iterator[Finding]:
    """Name the variables that have as many parents as the cap allows, and could have more."""
    could_grow = prior.permitted.sum(axis=0) > prior.max_parents
    if capped := [design.variables[node] for node in np.flatnonzero(could_grow & at_cap)]:
        yield Finding(
            "binding_cap",
            f"The cap of {counted(prior.max_parents, 'parent')} binds for {listing(capped)}. "
            "A cap below the true number of parents reverses arrows with certainty.",
            "Raise or remove max_parents.",
        )


def contradictions(
    verdicts: Iterable[Verdict], design: Design, *, first_only: bool = False
) -> Iterator[Finding]:
    """Name the assertions that the data contradict strongly, the worst first.

    With `first_only`, a mask is judged only until one variable fails, as one is enough.
    """
    if design.masked:
        tested = int(design.targets().any(axis=0).sum())
    else:
        tested = len(verdicts := list(verdicts))
    refuted = (verdict for verdict in verdicts if _refutes(verdict, tested))
    found = islice(refuted, 1 if first_only and design.masked else None)
    if not (wrong := sorted(found, key=lambda verdict: -verdict.log_bayes_factor)):
        return
    named = some(map(_refutation, wrong), "; ")
    if design.masked:
        yield Finding(
            "wrong_mask",
            f"The data contradict the mask: {named}. A wrong mask reverses arrows with certainty.",
            "Label the conditions in a Study and name the targets, so that the data decide.",
        )
    else:
        yield Finding(
            "wrong_kind",
            f"The data contradict what was declared: {named}. A wrong kind reverses arrows with "
            "certainty.",
            "Give the bare target name, and the data decide.",
        )


def _refutes(verdict: Verdict, tested: int) -> bool:
    limit = max(STRONG, 5 * tested) if verdict.edge_change > _MOVED else _OVERWHELMING
    # Where the data choose the asserted state too, the factor reflects only the priors within it.
    return verdict.log_bayes_factor > math.log(limit) and verdict.state != verdict.asserted


def _refutation(verdict: Verdict) -> str:
    digits = verdict.log_bayes_factor / math.log(10)
    factor = f"{10**digits:,.0f}" if digits < 4 else f"10^{digits:.0f}"
    where = "" if verdict.condition is None else f" in {verdict.condition!r}"
    instead = f" (they suggest {_STATE_PHRASES[verdict.state]})" if verdict.asserted else ""
    return f"{verdict.assertion}{where}, by a Bayes factor of {factor}{instead}"
