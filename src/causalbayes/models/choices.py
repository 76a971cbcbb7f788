"""Priors and likelihoods that a user puts in place of those of `dag`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.util import check_dist_not_registered

from causalbayes.common.arguments import check_type, locate
from causalbayes.errors import InputError
from causalbayes.models.names import node_names
from causalbayes.models.ops import Tensor
from causalbayes.models.parts import Data
from causalbayes.models.system import System

type Likelihood = Callable[[Tensor, Tensor], Tensor]


def with_priors(
    system: System, data: Data, priors: Mapping[Any, Tensor], slopes: Tensor, sigma: Tensor
) -> tuple[Tensor, Tensor]:
    """Replace entries of the standardised slopes and noise scales with the user's variables."""
    check_type(priors, Mapping, "priors")
    model, nodes = pm.modelcontext(None), list(node_names(system.variables).values())
    for key, prior in priors.items():
        where, names = f"priors[{key!r}]", key if isinstance(key, tuple) else (key,)
        *cause, effect = (locate(name, system.variables, where) for name in names)
        if distribution(prior, where).ndim or len(cause) > 1:
            raise InputError(f"{where} must be the distribution of one slope or one sigma.")
        own = change_dist_size(prior, ())  # A copy, as one prior may serve several parameters.
        if not cause:
            value = model.register_rv(own, f"sigma of {nodes[effect]}")
            sigma = sigma[data["usual_noise"][effect]].set(value / data["unit"][effect])
        elif (term := int(data["term_of"].data[cause[0], effect])) < len(system.equations.cause):
            value = model.register_rv(own, f"{nodes[cause[0]]} -> {nodes[effect]}")
            slopes = slopes[term].set(value / data["slope_unit"][term])
        else:
            raise InputError(f"{where}: the graph has no such arrow. Add it, or drop the prior.")
    return slopes, sigma


def own_likelihoods(system: System, given: Mapping[str, Likelihood]) -> dict[int, Likelihood]:
    """Return them by position, and note in the model that its rows are no longer Normal."""
    check_type(given, Mapping, "likelihoods")
    if not all(map(callable, given.values())):
        raise TypeError("Each of likelihoods must be a function of mu and sigma.")
    if given:
        pm.modelcontext(None).register_data_var(pt.constant(np.int8(1), name="own_likelihood"))
    return {locate(name, system.variables, "likelihoods"): one for name, one in given.items()}


def distribution(given: Any, where: str) -> Tensor:
    """Refuse all but what a PyMC distribution's `dist` returns."""
    if not isinstance(
        getattr(getattr(given, "owner", None), "op", None), pm.logprob.abstract.MeasurableOp
    ):
        raise TypeError(f"{where} must give a distribution, such as pm.Normal.dist(0, 1).")
    check_dist_not_registered(given)
    return given
