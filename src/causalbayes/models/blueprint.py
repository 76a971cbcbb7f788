"""Building a model from a definition and its arrays, and recognising it later.

A definition holds no data, so `fit` can compile it once and feed it the arrays of any study.
That compiled form is private, and stands in only for a model that is still exactly as
it was built. Anything that a user has extended or changed is compiled from the model itself.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable

from causalbayes.common.arrays import Floats
from causalbayes.models.parts import Data
from causalbayes.models.system import Arrays, System

# Adds variables to the open model, reading every constant from its argument. It is the key of a
# compilation, so it must be hashable, and equal definitions must add the same variables.
type Definition = Callable[[Data], None]

_ATTRIBUTE = "_causalbayes_as_built"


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
class _AsBuilt:
    blueprint: Blueprint
    structure: Sequence[object]


@contextmanager
def double_precision() -> Iterator[None]:
    """Override PyTensor's `floatX`, since the kernels take only float64."""
    with pytensor.config.change_flags(floatX="float64"):
        yield


@double_precision()
def build(
    system: System, blueprint: Blueprint, define: Definition | None = None, *, changed: bool = False
) -> pm.Model:
    """Make the user's model. `define` may give another form of it, or a `changed` posterior."""
    with pm.Model(coords=blueprint.coords, model=None) as model:
        _record(model, system)
        constants = {name: pt.constant(plain(array)) for name, array in blueprint.arrays.items()}
        (define or blueprint.define)(constants)
    for name, value in blueprint.start.items():
        model.set_initval(model[name], value)
    if not changed:
        setattr(model, _ATTRIBUTE, _AsBuilt(blueprint, _structure(model)))
    return model


def blueprint_of(model: pm.Model) -> Blueprint | None:
    """Return a model's blueprint with its current `pm.Data`, unless anything else has changed."""
    built: _AsBuilt | None = getattr(model, _ATTRIBUTE, None)
    if built is None or [*map(id, built.structure)] != [*map(id, _structure(model))]:
        return None
    current = {v.name: v.get_value() for v in model.data_vars if isinstance(v, SharedVariable)}
    return replace(built.blueprint, arrays=built.blueprint.arrays | current)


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
