"""The cautions and checks of a screen."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from causalbayes.checks.audit import Audit, Plan, passed, skipped
from causalbayes.common.arrays import Floats, Ints
from causalbayes.common.display import counted, some
from causalbayes.common.findings import UNCONVERGED, Finding
from causalbayes.engines.screen.run import UNSETTLED
from causalbayes.graphs.knowledge import Knowledge
from causalbayes.posterior.refits import SURE, Refitted
from causalbayes.posterior.screen import ScreenFit
from causalbayes.study.screen.screen import Screen

_SHUFFLES, _FEWEST_CELLS = 2, 4
_REPLICATED, _CHANCE_LOSSES = 0.7, 2  # Half of the cells miss many a weak edge.


def screen_cautions(fit: ScreenFit, knowledge: Knowledge | None) -> Iterator[Finding]:
    """Say where a fit may mislead."""
    if not fit.converged:
        yield Finding(
            f"{UNCONVERGED}_screen",
            f"The fit did not settle: after {fit.outcome.sweeps} sweeps, the probabilities of "
            f"{counted(fit.outcome.unsettled, 'edge')} still moved by more than {UNSETTLED}.",
            "Rely on the responses, and not on which edges carry them. Check the targets, and "
            "whether they are declared as the right kind.",
        )
    if (found := _control_guides(fit)).status == "warning":
        yield found
    measured, moved = len(fit.layout.measured), int((fit.sources >= 0).sum())
    if 2 * moved < measured:
        yield Finding(
            "idle_screen",
            f"Only {moved:,} of {counted(measured, 'measured target')} moved, so the effects of "
            "the others are not identified.",
            "Check the labels. If these are knockouts that leave the reading as it was, declare "
            "them as perfect interventions.",
        )
    if knowledge is not None and not knowledge.feedback:
        seen = "The knowledge rules out loops, which the screen model cannot do."
        yield Finding(
            "loops_allowed", seen, "Give tiers, or forbid the edges that would close one."
        )


def _with_verdict(fit: ScreenFit, verdict: str) -> tuple[pd.DataFrame, str]:
    table = fit.guides[fit.guides["verdict"] == verdict]
    return table, f"{len(table):,} of {counted(int((fit.layout.rows >= 0).sum()), 'guide')}"


def _failed_guides(fit: ScreenFit) -> Finding:
    table, share = _with_verdict(fit, "failed")
    if table.empty:
        return passed("No guide has clearly failed.", table=table)
    return Finding(
        "failed_guides",
        f"{share} did nothing: {some(table['condition'])}.",
        "Check their labels. They dilute no other guide, but a target with no working guide has no "
        "identified effects.",
        table=table,
    )


def _disagreeing_guides(fit: ScreenFit) -> Finding:
    table, share = _with_verdict(fit, "disagrees")
    if np.bincount(fit.layout.rows[fit.layout.rows >= 0]).max() < 2:
        return skipped("No target has two guides, so an off-target hit can pass for an edge.")
    if table.empty:
        return passed("Each target's guides agree, up to their strength.", table=table)
    return Finding(
        "guides_disagree",
        f"{share} move genes that their siblings do not: {some(table['condition'])}.",
        "They may hit other genes. Those readings count for less; to be sure, drop such guides.",
        table=table,
    )


def _control_guides(fit: ScreenFit) -> Finding:
    table = fit.guides.dropna(subset="control_spread")
    if table.empty:
        return skipped("There are fewer than two control guides to compare.")
    rms = np.sqrt((table["control_spread"] ** 2).mean())
    seen = f"The {len(table):,} control guides differ by {rms:.2f} times their noise."
    if not (odd := table["condition"][table["verdict"] == "odd control"].tolist()):
        return passed(seen, table=table)
    return Finding(
        "odd_controls",
        f"{seen} Unlike the rest: {some(odd)}. What makes controls differ can make false edges.",
        "Give the batch as a covariate; and if one of these is a treatment, give its target.",
        table=table,
    )


def _refit(
    fit: ScreenFit, screen: Screen, cells: Ints, codes: Ints | None, read: Callable[..., Any]
) -> Refitted[Any]:
    part = screen.take(cells, codes)
    again = fit.fit_again(part)
    return Refitted(read(again, part), again.converged)


def _edges(fit: ScreenFit, screen: Screen) -> Floats:
    return np.asarray(fit.marginals.edge * fit.identifiable)


def _shuffled_labels(fit: ScreenFit, audit: Audit, rng: np.random.Generator) -> Plan:
    """Deal the labels out again within each batch. Whatever is then found is false."""
    screen = audit.study.screen
    cells, tasks = np.argsort(screen.cells.batches, kind="stable"), []
    for _ in range(_SHUFFLES):
        dealt = np.lexsort((rng.random(len(cells)), screen.cells.batches))
        tasks.append(partial(_refit, fit, screen, cells, screen.cells.codes[dealt], _edges))

    def conclude(fits: list[Floats]) -> Finding:
        shuffled = np.max(fits, axis=0) * ~fit.prior.required
        table = audit.pairs(shuffled > SURE, shuffled=shuffled)
        seen = f"{_SHUFFLES} shuffles of the labels give {counted(len(table), 'sure edge')}."
        if table.empty:
            return passed(seen, table=table)
        advice = "The noise is not as the model takes it. Look for extreme cells, such as doublets."
        return Finding("edges_from_noise", seen, advice, table=table)

    return Plan(tasks, conclude)


def _in_halves(
    fit: ScreenFit, screen: Screen, rng: np.random.Generator, read: Callable[..., Any]
) -> list[Callable[[], Refitted[Any]]]:
    dealt = np.lexsort(
        (rng.random(len(screen.cells.codes)), screen.cells.batches, screen.cells.codes)
    )
    return [partial(_refit, fit, screen, np.sort(dealt[start::2]), None, read) for start in (0, 1)]


def _halves(fit: ScreenFit, audit: Audit, rng: np.random.Generator) -> Plan:
    """Fit both halves of each condition's cells, and compare their edges."""

    def conclude(fits: list[Floats]) -> Finding:
        sure, lost = np.maximum(*fits) > SURE, np.minimum(*fits) < 0.5
        if not sure.any():
            return skipped(f"No edge has a probability above {SURE} in half of the cells.")
        table = audit.pairs(sure, probability=fit.marginals.edge, one=fits[0], other=fits[1])
        kept = int((sure & ~lost).sum())
        seen = (
            f"Of {counted(len(table), 'edge')} above {SURE} in one half, {kept:,} stay above 0.5 "
            "in the other."
        )
        denied = (sure & (np.minimum(*fits) < 1 - SURE)).sum()
        if denied <= max(_CHANCE_LOSSES, (1 - _REPLICATED) * len(table)):
            return passed(seen, table=table)
        advice = "The probabilities are too sure. Report those of causalbayes.bag."
        return Finding("not_replicated", seen, advice, table=table)

    return Plan(_in_halves(fit, audit.study.screen, rng, _edges), conclude)


def _seen_and_fitted(fit: ScreenFit, screen: Screen) -> tuple[pd.DataFrame, ...]:
    free = ~screen.design.targets() & ~screen.design.is_control[:, None]
    shifts, names = screen.shifts, list(screen.design.conditions)
    noise = (shifts.variance + shifts.offset_variance) * shifts.unit**2
    return tuple(
        pd.DataFrame(x * free, names) for x in (shifts.shift * shifts.unit, fit.response, noise)
    )


def _held_out(fit: ScreenFit, audit: Audit, rng: np.random.Generator) -> Plan:
    """Predict each half's shifts from the other half."""

    def conclude(halves: list[tuple[pd.DataFrame, ...]]) -> Finding:
        (one, first, noise), (other, second, more) = halves
        weight = 1 / (noise + more).replace(0, np.inf)
        gained = (weight * (first * (2 * other - first) + second * (2 * one - second)) / 2).sum(
            axis=1
        )
        shared = (weight * one * other).sum(axis=1)
        table = pd.DataFrame({"reproducible": shared, "predicted": gained})
        table = table[shared != 0].rename_axis("condition").reset_index()
        if shared.sum() < 3 * np.sqrt((weight > 0).to_numpy().sum()) / 2:
            return skipped(
                "The two halves of the cells share no clear shift that could be predicted."
            )
        share = gained.sum() / shared.sum()
        seen = f"Half of the cells predict {share:.0%} of the reproducible shift in the other half."
        if share > 0:
            return passed(seen, table=table)
        return Finding(
            "responses_not_predicted",
            seen,
            "Do not rely on the responses. Look for batches.",
            table=table,
        )

    return Plan(_in_halves(fit, audit.study.screen, rng, _seen_and_fitted), conclude)


def _check(
    run: Callable[..., Finding | Plan], *, refits: bool = False
) -> Callable[[Audit, np.random.Generator], Finding | Plan]:
    def check(audit: Audit, rng: np.random.Generator) -> Finding | Plan:
        fit = audit.posterior.fit
        assert isinstance(fit, ScreenFit)
        if not refits:
            return run(fit)
        if np.median(audit.study.counts[fit.layout.rows >= 0]) < _FEWEST_CELLS:
            return skipped("The conditions have too few rows to split or to shuffle.")
        return run(fit, audit, rng)

    return check


SCREEN_CHECKS = {
    "targets": _check(_failed_guides),
    "guides": _check(_disagreeing_guides),
    "control_guides": _check(_control_guides),
    "shuffled_labels": _check(_shuffled_labels, refits=True),
    "halves": _check(_halves, refits=True),
    "held_out": _check(_held_out, refits=True),
}
