"""What effects, predictions and rankings share: choosing variables, and labelling draws."""

from collections.abc import Iterable

import numpy as np

from causalbayes.common.arguments import as_names, locate
from causalbayes.common.arrays import Ints
from causalbayes.common.findings import as_attributes
from causalbayes.errors import InputError
from causalbayes.posterior.posterior import GraphPosterior

type Names = str | Iterable[str] | None


def select(posterior: GraphPosterior, names: Names, argument: str) -> Ints:
    """Return the positions of one variable, of several, or of all for None."""
    if names is None:
        return np.arange(len(posterior.variables))
    listed = as_names(names if isinstance(names, Iterable) else [names], argument)
    if not listed:
        raise InputError(f"{argument} is empty. Name a variable, or pass None for all.")
    return np.array([locate(name, posterior.variables, argument) for name in listed])


def describe_draws(posterior: GraphPosterior, what: str) -> dict[str, str]:
    """Return the attributes of an array of draws: its scale, and the fit's findings."""
    scale = posterior.transform or "data"
    attrs = {"scale": scale, "long_name": f"{what} ({scale_label(scale)})"}
    return attrs | as_attributes(posterior.findings)


def scale_label(scale: str) -> str:
    """Describe a scale, for an axis or a message."""
    return {"data": "the data's units", "log": "log scale"}.get(scale, "normal scores")
