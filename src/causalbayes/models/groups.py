"""Reading the groups of a fit."""

import xarray as xr

from causalbayes.common.arguments import check_type
from causalbayes.errors import InputError


def group(idata: xr.DataTree, name: str, *needed: str) -> xr.Dataset:
    """Return a group of a fit, refusing a result that lacks it or the variables needed."""
    check_type(idata, xr.DataTree, "idata")
    found = idata[name].to_dataset() if name in idata.children else None
    if found is None or not set(needed) <= set(found.data_vars):
        raise InputError(
            f"idata has no {name} group{' with ' if needed else ''}{', '.join(needed)}. "
            "Pass the whole result of cb.models.fit."
        )
    if name == "posterior" and not {"chain", "draw"} <= set(found.dims):
        raise InputError("idata has lost its chain or draw dimension. Select with chain=[0].")
    return found
