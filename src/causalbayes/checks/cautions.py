"""The ways in which a fit may mislead, each as one sentence with a remedy."""

import math
import warnings
from collections.abc import Iterable, Iterator

import numpy as np

from causalbayes.checks.assertions import Verdict, judge_assertions, unlike_controls
from causalbayes.checks.design import design_flaws
from causalbayes.common.arguments import listing
from causalbayes.errors import ModelWarning
from causalbayes.mechanisms.gaussian.advice import helpful_transform
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.study.study import Study

_AT_CAP = 0.25  # The probability of a full parent set at which a cap counts as binding.
_STRONG = 20.0  # A Bayes factor, after Kass and Raftery (1995); raised when many are tested.
# A true kind loses to a simpler one that fits as well, as a knockout of a root does to a shift. So
# a Bayes factor must be overwhelming unless the assertion also moves an arrow.
_OVERWHELMING, _MOVED = 1000.0, 0.2
_SHOWN = 5
_FINDINGS = {
    "unchanged": "no effect on it",
    "shifted": "a shift",
    "soft": "a soft change",
    "perfect": "a perfect intervention",
}


def find_cautions(posterior: GraphPosterior, study: Study | None) -> Iterator[str]:
    """Check a fit against its assumptions; `study` is None for a score table."""
    yield from _binding_cap(posterior)
    if study is not None:
        yield from _contradictions(posterior, study)
        yield from _unlike_controls(posterior, study)
        yield from design_flaws(study)
        if study.levels is None:
            yield from _misshapen_noise(study)


def warn(cautions: Iterable[str]) -> None:
    """Raise each caution as a warning, at the line that called the public function."""
    for caution in cautions:
        warnings.warn(caution, ModelWarning, stacklevel=3)


def _binding_cap(posterior: GraphPosterior) -> Iterator[str]:
    prior = posterior.prior
    could_grow = prior.permitted.sum(axis=0) > prior.max_parents
    if could_grow.any():
        families = posterior.graphs.families
        full = (families.sets >= 0).sum(axis=1) == prior.max_parents
        at_cap = np.bincount(families.child, families.probability * full, prior.size)
        if capped := [
            posterior.variables[j] for j in np.flatnonzero(could_grow & (at_cap > _AT_CAP))
        ]:
            yield (
                f"The cap max_parents={prior.max_parents} binds for {listing(capped)}. A cap below "
                "the true number of parents reverses arrows with certainty: raise or remove it."
            )


def refutations(verdicts: Iterable[Verdict]) -> list[str]:
    """Describe the assertions that the data contradict strongly, the worst first."""
    ranked = sorted(verdicts, key=lambda verdict: -verdict.log_bayes_factor)
    return [_refutation(verdict) for verdict in ranked if _refutes(verdict, len(ranked))]


def _refutes(verdict: Verdict, tested: int) -> bool:
    limit = max(_STRONG, 5 * tested) if verdict.edge_change > _MOVED else _OVERWHELMING
    # Where the data choose the asserted state too, the factor reflects only the priors within it.
    return verdict.log_bayes_factor > math.log(limit) and verdict.state != verdict.asserted


def _contradictions(posterior: GraphPosterior, study: Study) -> Iterator[str]:
    verdicts, design = judge_assertions(posterior, study), posterior.design
    if design.masked:  # One example is enough, as the remedy concerns the whole mask.
        tested = int(design.targets().any(axis=0).sum())
        if wrong := next((verdict for verdict in verdicts if _refutes(verdict, tested)), None):
            yield (
                f"The data contradict the mask: {_refutation(wrong)}. A wrong mask reverses arrows "
                "with certainty. Label the conditions in a Study and name the targets, so that the "
                "data decide; causalbayes.check judges every masked variable."
            )
    elif refuted := refutations(verdicts):
        more = f"; and {len(refuted) - _SHOWN} more" if len(refuted) > _SHOWN else ""
        yield (
            f"The data contradict what was declared: {'; '.join(refuted[:_SHOWN])}{more}. A wrong "
            "kind reverses arrows with certainty. Give the bare target name, and the data decide."
        )


def _unlike_controls(posterior: GraphPosterior, study: Study) -> Iterator[str]:
    if names := unlike_controls(posterior, study):
        yield (
            f"The controls are not alike: the equations in {listing(names[1:])} differ from those "
            f"in {names[0]!r}. A treatment that passes for a control can reverse arrows. If one is "
            "a treatment, list it in interventions, as Unknown() if its target is not known."
        )


def _refutation(verdict: Verdict) -> str:
    digits = verdict.log_bayes_factor / math.log(10)
    factor = f"{10**digits:,.0f}" if digits < 4 else f"10^{digits:.0f}"
    where = "" if verdict.condition is None else f" in {verdict.condition!r}"
    instead = f" (they suggest {_FINDINGS[verdict.state]})" if verdict.asserted else ""
    return f"{verdict.assertion}{where}, by a Bayes factor of {factor}{instead}"


def _misshapen_noise(study: Study) -> Iterator[str]:
    shape = study.shape
    if not shape.misfit.any():
        return
    names = [study.variables[node] for node in np.flatnonzero(shape.misfit)]
    if better := helpful_transform(study.sample):
        remedy = f'transform="{better}" brings it closer; compare the two fits'
    else:
        remedy = "Neither transform helps; keep the arrows that survive causalbayes.bag"
    yield (
        f"The noise of {listing(names)} is far from Gaussian (skewness up to "
        f"{abs(shape.skewness).max():.1f}, excess kurtosis up to {shape.kurtosis.max():.1f}), so "
        f"arrows may be wrong and their probabilities too sure. {remedy}."
    )
