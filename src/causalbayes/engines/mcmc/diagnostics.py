"""Whether a sampled posterior's chains agree, edge by edge."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from causalbayes.common.arrays import Floats, edge_array
from causalbayes.common.display import Displayed, Summary
from causalbayes.common.findings import UNCONVERGED, Finding
from causalbayes.engines.mcmc.batch_means import GAP_PER_ERROR, EdgeErrors
from causalbayes.engines.mcmc.options import MCMC

_COLUMNS = ("mcse", "r_hat", "ess", "gap")
_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class EdgeDiagnostics(Displayed):
    """What `GraphPosterior.diagnostics` gives. It displays the edges that are least settled.

    Examples
    --------
    >>> import causalbayes as cb
    >>> study = cb.datasets.simulate(6, random_seed=1).study()
    >>> diagnostics = cb.discover(study, method="mcmc", random_seed=1).diagnostics
    >>> diagnostics.converged, bool(diagnostics.mcse.max() <= 0.01)
    (True, True)
    """

    _variables: tuple[str, ...]
    _errors: EdgeErrors
    _log_weights: Floats
    _sweeps: int
    _ending: str
    _options: MCMC

    @property
    def converged(self) -> bool:
        """Whether every edge met the tolerance."""
        return self._ending == "converged"

    @property
    def chains(self) -> int:
        """The number of chains."""
        return len(self._log_weights)

    @property
    def sweeps(self) -> int:
        """The sweeps that each chain made, warm-up included."""
        return self._sweeps

    @property
    def draws(self) -> int:
        """The draws kept from each chain."""
        return int(self._log_weights.shape[1])

    @property
    def mcse(self) -> xr.DataArray:
        """The Monte Carlo standard error of each edge's probability, by (cause, effect)."""
        return self._labelled("mcse")

    @property
    def r_hat(self) -> xr.DataArray:
        """Each edge's split R-hat; 1 for an edge that is in all draws or in none."""
        return self._labelled("r_hat")

    @property
    def ess(self) -> xr.DataArray:
        """Each edge's effective sample size, which is at most the number of draws."""
        return self._labelled("ess")

    @property
    def gap(self) -> xr.DataArray:
        """The largest difference between two chains' probabilities of each edge."""
        return self._labelled("gap")

    @property
    def trace(self) -> xr.DataArray:
        """The log of score times prior weight, by (chain, draw)."""
        coords = {"chain": np.arange(self.chains), "draw": np.arange(self.draws)}
        return xr.DataArray(self._log_weights.copy(), coords, name="log_weight")

    @property
    def verdict(self) -> str:
        """One line on how the run ended."""
        errors = self._errors
        return (
            f"{'Converged' if self.converged else 'NOT CONVERGED'} after {self.sweeps:,} sweeps of "
            f"{self.chains} chains: Monte Carlo error up to {errors.mcse.max():.3f}, gap between "
            f"chains up to {errors.gap.max():.3f}, R-hat up to {errors.r_hat.max():.3f}"
        )

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Why the run may mislead if it has not converged, and the remedy."""
        if self.converged:
            return ()
        errors, options = self._errors, self._options
        cause, effect = np.unravel_index(errors.error.argmax(), errors.error.shape)
        worst = (
            f"On {self._variables[cause]!r} -> {self._variables[effect]!r} the chains differ by "
            f"{errors.gap[cause, effect]:.2f} and the Monte Carlo error is "
            f"{errors.mcse[cause, effect]:.3f}; the limits are "
            f"{GAP_PER_ERROR * options.tolerance:g} and {options.tolerance:g}. "
        )
        code, ending, remedy = "interrupted", "was interrupted after", "Let it run to its end."
        if self._ending == "budget":
            code, ending = "budget", "spent its budget after"
            remedy = f"Pass method=MCMC(max_sweeps={max(4 * options.max_sweeps, MCMC.max_sweeps)})."
        seen = (
            f"The sampler has not converged: it {ending} {self.sweeps:,} sweeps. "
            f"{worst if errors.error.max() > options.tolerance else ''}The edge table shows where "
            "the chains differ, but chains that agree so far can still share a mistake."
        )
        return (Finding(f"{UNCONVERGED}_{code}", seen, remedy),)

    @staticmethod
    def worst(parts: Sequence[EdgeDiagnostics], probability: Floats) -> EdgeDiagnostics:
        """Join the diagnostics of a mixture's fits, by taking the worst of each edge."""
        _, mcse, r_hat, ess, gap = np.stack([part._errors for part in parts], axis=1)
        errors = EdgeErrors(probability, mcse.max(0), r_hat.max(0), ess.min(0), gap.max(0))
        worst = max(parts, key=lambda part: (not part.converged, part._errors.error.max()))
        return replace(worst, _errors=errors)

    def beside(self, edges: pd.DataFrame) -> pd.DataFrame:
        """Add the diagnostics to a table with the columns cause and effect."""
        cells = tuple(
            pd.Index(self._variables).get_indexer(edges[end]) for end in ("cause", "effect")
        )
        columns = {name: getattr(self._errors, name)[cells] for name in _COLUMNS}
        return edges.assign(**columns, converged=self.converged)

    def _labelled(self, name: str) -> xr.DataArray:
        return edge_array(getattr(self._errors, name).copy(), self._variables, name)

    def _summary(self) -> Summary:
        errors, names = self._errors, np.array(self._variables, dtype=object)
        cells = np.argwhere(errors.error > 0)
        causes, effects = cells[np.argsort(-errors.error[tuple(cells.T)], kind="stable")[:_SHOWN]].T
        table = pd.DataFrame({"cause": names[causes], "effect": names[effects]})
        table["probability"] = errors.probability[causes, effects]
        table = self.beside(table).drop(columns="converged").astype({"ess": int})
        lines = [f"{self.draws:,} draws were kept from each chain. The least settled edges:"]
        return Summary(self.verdict, lines, self.findings, table)
