"""Searching the kind of each declared target.

A bare name already averages over no effect, shift, soft and perfect. `Activity` ties many families
together, so it needs a fit of its own. Each target thus has three forms. From all bare names, the
search fits every description that differs in one target from a likely one, until none is left.

`Activity` says nothing about a target with no children, and is then a copy of "no effect". Counting
such copies would favour the graphs in which a dud's target is a sink. So a description holds only
the graphs in which each of its `Activity` targets has a child; their share is found from draws.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from causalbayes.common.arrays import Floats, softmax
from causalbayes.errors import InputError, TooLargeError
from causalbayes.mechanisms.base import BoundScore
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.posterior.treatments import STATE_COLUMNS
from causalbayes.study.interventions import Activity, Aimed, Intervention, Targeted, describe
from causalbayes.study.study import Study

MAX_TARGETS = 30
_FORMS: tuple[Callable[[str], Targeted], ...] = (
    Aimed,
    Activity,
    lambda target: Activity(target, blocked=True),
)
_LOG_PRIORS = np.log([4 / 6, 1 / 6, 1 / 6])  # The six kinds are equally likely.
_LIKELY = 0.2
_DRAWS = 4000

type Forms = tuple[int, ...]
type FitAll = Callable[[Sequence[Study], Sequence[BoundScore]], list[GraphPosterior]]


class KindSearch:
    """The search, and what `run` found.

    Attributes
    ----------
    studies, posteriors, log_priors, edges
        One entry for each description that was fitted; the first two by its name. The last two
        allow for the graphs that it does not hold.
    """

    def __init__(self, study: Study, bound: BoundScore, fit_all: FitAll) -> None:
        self._study, self._claims = study, _claims(study)
        self._bound, self._fit_all = bound, fit_all

    def run(self) -> None:
        """Fit descriptions until no likely one has a neighbour left to try."""
        fits: dict[Forms, GraphPosterior] = {}
        joint: dict[Forms, float] = {}
        log_priors: list[float] = []
        self.edges: list[Floats] = []
        self.studies: dict[str, Study] = {}

        def visit(candidates: Iterable[Forms]) -> None:
            fresh = [forms for forms in candidates if forms not in fits]
            rivals = [self._described(forms) for forms in fresh]
            fitted = self._fit_all(
                rivals, [self._bound.with_design(rival.design) for rival in rivals]
            )
            for forms, rival, fit in zip(fresh, rivals, fitted, strict=True):
                fits[forms], self.studies[self._name(forms)] = fit, rival
                share, edges = _given_children(fit)
                log_priors.append(_LOG_PRIORS[list(forms)].sum() + math.log(share))
                joint[forms] = fit.log_evidence + log_priors[-1]
                self.edges.append(edges)

        expanded: set[Forms] = set()
        center: Forms | None = (0,) * len(self._claims)
        while center is not None:
            rivals = [
                [(*center[:k], form, *center[k + 1 :]) for form in range(len(_FORMS))]
                for k in range(len(center))
            ]
            visit(dict.fromkeys(forms for row in rivals for forms in row))
            # Taking every target's best form at once usually saves several rounds.
            visit([tuple(max(row, key=joint.__getitem__)[k] for k, row in enumerate(rivals))])
            expanded.add(center)
            floor = min(
                max(joint.values()), np.logaddexp.reduce(list(joint.values())) + math.log(_LIKELY)
            )
            waiting = [forms for forms in joint if forms not in expanded and joint[forms] >= floor]
            center = max(waiting, key=joint.__getitem__, default=None)

        self._forms = np.array(list(fits))
        self._weights = softmax(np.array(list(joint.values())))
        self.posteriors = dict(zip(self.studies, fits.values(), strict=True))
        self.log_priors: Floats = np.array(log_priors)

    def table(self) -> pd.DataFrame:
        """Give the probability of each kind, for each treatment and target."""
        chances = np.zeros((len(self._claims), len(STATE_COLUMNS) + 2))
        for forms, weight, fit in zip(
            self._forms, self._weights, self.posteriors.values(), strict=True
        ):
            for row, form, (condition, target) in zip(chances, forms, self._claims, strict=True):
                if form:
                    row[len(STATE_COLUMNS) + form - 1] += weight
                elif weight > 1e-6:
                    states = fit.mechanism_states.sel(condition=condition, variable=target)
                    row[: len(STATE_COLUMNS)] += weight * states.to_numpy()
        table = pd.DataFrame(self._claims, columns=["condition", "target"])
        table[[*STATE_COLUMNS, "activity", "blocked"]] = chances / chances.sum(axis=1)[:, None]
        return table

    def _described(self, forms: Forms) -> Study:
        declared: dict[str, list[Intervention]] = {
            condition: [item for item in items if not isinstance(item, Targeted)]
            for condition, items in self._study.interventions.items()
        }
        for form, (condition, target) in zip(forms, self._claims, strict=True):
            declared[condition].append(_FORMS[form](target))
        return self._study.with_interventions(declared)

    def _name(self, forms: Forms) -> str:
        parts = [
            f"{describe([_FORMS[form](target)])} in {condition!r}"
            for form, (condition, target) in zip(forms, self._claims, strict=True)
            if form
        ]
        return "; ".join(parts) or "bare targets"


def _given_children(fit: GraphPosterior) -> tuple[float, Floats]:
    """Return the probability that every `Activity` target has a child, and the edges given that."""
    edges = fit.graphs.edge_probability
    doubtful = fit.design.targets(Activity).any(axis=0) & (edges.max(axis=1) < 1 - 1 / _DRAWS)
    if not doubtful.any():
        return 1.0, edges
    graphs = fit.sample_graphs(_DRAWS, random_seed=0).to_numpy()
    held = graphs[graphs[:, doubtful].any(axis=2).all(axis=1)]
    if not len(held):  # Too rare to draw, so the description gets no weight to speak of.
        return float(np.finfo(float).tiny), edges
    return len(held) / _DRAWS, edges if len(held) == _DRAWS else held.mean(axis=0)


def _claims(study: Study) -> list[tuple[str, str]]:
    """List each treatment's targets."""
    claims = dict.fromkeys(
        (condition, item.target)
        for condition, items in study.interventions.items()
        for item in items
        if isinstance(item, Targeted)
    )
    if study.design.masked or not claims:
        raise InputError(
            "A search of kinds needs a Study with condition= and interventions= that name targets. "
            "To compare descriptions of your own, pass {name: study}."
        )
    if len(claims) > MAX_TARGETS:
        raise TooLargeError(
            f"A search of kinds takes at most {MAX_TARGETS} targets, not {len(claims):,}. "
            "Pass the descriptions that you doubt as {name: study}; post.treatments() already "
            "tells no effect, shift, soft and perfect apart."
        )
    return list(claims)
