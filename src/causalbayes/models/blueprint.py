"""Building a model from a definition and its arrays, and recognising it later.

A definition holds no data, so `fit` can compile it once and feed it the arrays of any study.
That compiled form is private, and stands in only for a model that is still exactly as
it was built. Anything that a user has extended or changed is compiled from the model itself.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from causalbayes.common.arrays import Floats
from causalbayes.models.parts import Data
from causalbayes.models.system import Arrays, System

_ATTRIBUTE = "_causalbayes_origin"


class Definition(Hashable, Protocol):
    """Adds variables to the open model. Equal definitions add the same ones."""

    def __call__(self, data: Data) -> None:
        """Add the variables, reading every constant from `data`."""


@dataclass(frozen=True, eq=False)
class Blueprint:
    """All that `fit` needs to sample a model.

    Attributes
    ----------
    start
        Start values of free variables.
    target_accept
        The acceptance rate that suits the model's geometry.
    """

    define: Definition
    arrays: Arrays
    coords: Mapping[str, Any]
    start: Mapping[str, Floats] = field(default_factory=dict)
    target_accept: float = 0.8


@dataclass(frozen=True, eq=False)
class _Origin:
    blueprint: Blueprint
    structure: Sequence[object]
    values: Sequence[Any]


def build(
    system: System, blueprint: Blueprint, define: Callable[[Data], None] | None = None
) -> pm.Model:
    """Make the user's model. `define` may give another form of it, with the same posterior."""
    with pm.Model(coords=blueprint.coords, model=None) as model:
        _record(model, system)
        constants = {name: pt.constant(plain(array)) for name, array in blueprint.arrays.items()}
        (define or blueprint.define)(constants)
    for name, value in blueprint.start.items():
        model.set_initval(model[name], value)
    values = [np.array(_value(variable)) for variable in model.data_vars]
    setattr(model, _ATTRIBUTE, _Origin(blueprint, _structure(model), values))
    return model


def blueprint_of(model: pm.Model) -> Blueprint | None:
    """Return the blueprint from which a model was built, unless it has changed in any way."""
    origin: _Origin | None = getattr(model, _ATTRIBUTE, None)
    if origin is None or [*map(id, origin.structure)] != [*map(id, _structure(model))]:
        return None
    same = all(map(np.array_equal, origin.values, map(_value, model.data_vars)))
    return origin.blueprint if same else None


def plain(array: Any) -> Any:
    """Copy an array into the one memory layout that kernels are compiled for."""
    return np.array(array, order="C")


def _record(model: pm.Model, system: System) -> None:
    """Keep what per-row densities need with the model, so that it reaches any sampler's result."""
    terms = system.equations
    model.add_coord("obs_id", np.arange(len(system.values)))
    model.add_coord("obs_column", np.arange(system.values.shape[1]))
    records = {
        "obs_values": (system.values, ("obs_id", "obs_column")),
        "obs_condition": (system.study.rows.codes, ("obs_id",)),
        "term_cause": (terms.cause, ("term",)),
        "term_effect": (terms.effect, ("term",)),
        "term_active": (terms.active, ("condition", "term")),
    }
    # Constants, since pm.set_data could not carry new rows into the sufficient statistics.
    for name, (array, dims) in records.items():
        model.register_data_var(pt.constant(plain(array), name=name), dims=dims)


def _structure(model: pm.Model) -> list[object]:
    """List every object that the posterior or the form of the result depends on."""
    lists = (model.free_RVs, model.observed_RVs, model.potentials, model.deterministics)
    mappings = (
        model.named_vars,
        model.named_vars_to_dims,
        model.coords,
        model.rvs_to_values,
        model.rvs_to_transforms,
        model.rvs_to_initial_values,
    )
    groups = (*lists, model.data_vars, *(mapping.values() for mapping in mappings))
    return [item for group in groups for item in (*group, None)]


def _value(variable: Any) -> Any:
    return variable.get_value(borrow=True) if hasattr(variable, "get_value") else variable.data
