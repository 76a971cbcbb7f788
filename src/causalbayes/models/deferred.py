"""Arrays that are computed when first read, through xarray's interface for lazy backends."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from causalbayes.common.arrays import Floats


def deferred(compute: Callable[[], Floats], coords: Mapping[str, Any]) -> xr.DataArray:
    """Label the array that `compute` will return, without calling it yet."""
    values = indexing.LazilyIndexedArray(_Deferred(compute, tuple(map(len, coords.values()))))
    return xr.DataArray(xr.Variable(tuple(coords), values), coords)


class _Deferred(BackendArray):
    def __init__(self, compute: Callable[[], Floats], shape: tuple[int, ...]) -> None:
        self._compute, self.shape, self.dtype = compute, shape, np.dtype(float)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._all.__getitem__)

    def __deepcopy__(self, memo: object) -> "_Deferred":
        return self  # xarray never writes to it, so copies can share the one computation.

    @cached_property
    def _all(self) -> Floats:
        return self._compute().reshape(self.shape)
