"""What each treatment changed: a shrunk shift and a noise scale for every variable in it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from causalbayes.common.arguments import check_number, listing
from causalbayes.errors import InputError
from causalbayes.models import parts
from causalbayes.models.groups import group
from causalbayes.models.ops import Tensor
from causalbayes.models.parts import Data
from causalbayes.models.states import Intercepts
from causalbayes.models.system import Arrays, System
from causalbayes.study.study import Study

_CELL = ("treated", "effect")


def changes(idata: xr.DataTree, *, min_shift: float = 0.5, min_ratio: float = 1.5) -> pd.DataFrame:
    """Tabulate what each treatment did to each equation, in a fit of `dag` with `shifts=True`.

    Parameters
    ----------
    min_shift, min_ratio
        The least shift that matters, in the variable's standard deviations in the controls, and the
        least factor, up or down, in its noise. With many rows, nothing is exactly unchanged.

    Returns
    -------
    pandas.DataFrame
        For each `condition` and `variable`: the median `shift` and `noise_ratio` against the
        controls, given the variable's parents, and the `probability` that either matters.

    Examples
    --------
    >>> import causalbayes as cb
    >>> chain = cb.Graph.from_edges([("a", "b"), ("b", "c")])
    >>> sim = cb.datasets.simulate(chain, interventions={"drug": cb.Shift("b")}, random_seed=1)
    >>> study = cb.Study(sim.data, "condition", {"drug": cb.Unknown()})
    >>> idata = cb.models.fit(cb.models.dag(study, chain, shifts=True), random_seed=1)
    >>> cb.models.changes(idata).query("probability > 0.9")["variable"].tolist()
    ['b']
    """
    posterior = group(idata, "posterior")
    if "noise_ratio" not in posterior:
        raise InputError("idata holds no shifts. Fit cb.models.dag(study, graph, shifts=True).")
    shift, ratio = posterior["shift_standard"], posterior["noise_ratio"]
    matters = abs(shift) > check_number(min_shift, "min_shift", 0)
    matters |= np.maximum(ratio, 1 / ratio) > check_number(min_ratio, "min_ratio", 1)
    draws = ("chain", "draw")
    columns = {
        "shift": shift.median(draws),
        "noise_ratio": ratio.median(draws),
        "probability": matters.mean(draws),
    }
    table = xr.Dataset(columns).to_dataframe(_CELL)
    return table.rename_axis(["condition", "variable"]).reset_index()


def require_contrast(study: Study, intercepts: Intercepts) -> None:
    """Refuse a study or options under which shifts mean nothing."""
    if not (study.controls and study.interventions):
        raise InputError(
            "shifts=True compares treated conditions with controls, but the controls are "
            f"{listing(study.controls) or 'none'} and the treated ones "
            f"{listing(study.interventions) or 'none'}. List just the treated ones in "
            "interventions, with cb.Unknown() where the target is not known."
        )
    if intercepts == "shared":
        raise InputError('shifts=True frees every intercept. Leave out intercepts="shared".')


def with_shifts(system: System) -> tuple[System, Arrays, dict[str, Any]]:
    """Give every cell its own noise, and anchor the treated conditions where the controls lie."""
    control, counts, p = system.study.design.is_control, system.counts, len(system.variables)
    system = replace(system, noise_of=np.arange(len(counts) * p).reshape(-1, p))
    # Each control keeps its own level; a treated condition starts from their average.
    blend = np.where(control[:, None], np.eye(len(counts)), counts * control / (counts @ control))
    rows = np.repeat(counts[~control], p)
    arrays = system.arrays((blend @ system.anchors[0], blend @ system.anchors[1])) | {
        "blend": blend[:, control],
        "controls": np.flatnonzero(control),
        "treatments": np.flatnonzero(~control),
        "shift_base": parts.shrinkage_base(len(rows) / p, len(rows), rows),
        "shift_error": 1 / np.sqrt(rows),
    }
    coords = {
        "level_id": np.arange(control.sum() * p),
        "shift_id": np.arange(len(rows)),
        "treated": list(system.study.interventions),
    }
    return system, arrays, system.coords() | coords


def shifted_levels(data: Data, controls: Tensor, sigma: Tensor) -> Tensor:
    """Add and report the shifts, and return the levels by (condition, variable)."""
    scales = parts.horseshoe(data["shift_base"], "shift_id")
    free = parts.scaled_normal("shift_scaled", scales, data["shift_error"], "shift_id")
    treated, p = data["treatments"], data["unit"].shape[0]
    shifts = pm.Deterministic("shift_standard", free.reshape((-1, p)), dims=_CELL)
    pm.Deterministic("condition_shift", shifts * data["unit"], dims=_CELL)
    logs = pt.log(sigma[data["noise_of"]])
    gaps = logs - data["blend"] @ logs[data["controls"]]
    pm.Deterministic("noise_ratio", pt.exp(gaps[treated]), dims=_CELL)
    return (data["blend"] @ controls.reshape((-1, p)))[treated].inc(shifts)
