"""Array types, and the labelled form of a matrix over pairs of variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Singles = NDArray[np.floating[Any]]  # Large arrays, in single precision.
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]
type Seed = int | np.random.Generator | None


def softmax(log_weights: Floats) -> Floats:
    """Turn log weights into probabilities."""
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def edge_array(values: NDArray[Any], variables: Sequence[str], name: str) -> xr.DataArray:
    """Label a matrix as (cause, effect), or a stack of them as (draw, cause, effect)."""
    dims = ("draw", "cause", "effect")[-values.ndim :]
    labels = list(variables)
    return xr.DataArray(values, dims=dims, coords={"cause": labels, "effect": labels}, name=name)


def pair_array(values: Floats, variables: Sequence[str], name: str) -> xr.DataArray:
    """Label a symmetric matrix as (variable, other)."""
    return edge_array(values, variables, name).rename(cause="variable", effect="other")
