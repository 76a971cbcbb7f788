import numpy as np
import xarray as xr

from causalbayes.posterior import container


def test_nested_groups_come_back_as_they_were(tmp_path):
    names = ["header", "parts/0/graphs", "parts/1/graphs"]
    groups = {name: xr.Dataset({"x": ("row", np.arange(k))}) for k, name in enumerate(names)}
    container.write(tmp_path / "fit.nc", groups, 2)
    version, found = container.read(tmp_path / "fit.nc", 2)
    assert (version, sorted(found)) == (2, names)
    for name in names:
        xr.testing.assert_identical(found[name], groups[name])
