"""Real screens, and how much of the shift in unseen cells a fit predicts.

docs/benchmarks/scoreboard.md defines the measure.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import timed

import causalbayes as cb

SPLITS = 3


class RealScreen(NamedTuple):
    """Cells with a column "condition"; the others that are not genes are None or named here."""

    cells: pd.DataFrame
    targets: dict
    size: str | None = None
    batch: str | None = None
    guide: str | None = None

    def study(self, cells):
        cells = cells.drop(columns=self.guide or [])
        targets = {
            label: self.targets[label] for label in self.targets.keys() & {*cells["condition"]}
        }
        if self.size is None:
            return cb.Study(cells, "condition", targets)
        return cb.Study.from_counts(
            cells, "condition", targets, size=self.size, covariates=self.batch
        )

    def halves(self, seed):
        """Deal out each condition's guides, or else its cells."""
        cells = self.cells.sample(frac=1, random_state=seed)
        units = cells[self.guide] if self.guide else cells.index.to_series()
        order = units.drop_duplicates().sample(frac=1, random_state=seed)
        turn = order.groupby(cells["condition"]).cumcount() % 2
        side = units.map(pd.Series(turn.to_numpy(), order.to_numpy()))
        return cells[side == 0], cells[side == 1]

    def shifts(self, cells):
        """Return mean differences, or pseudo-bulk log ratios, and their variances."""
        values = cells.drop(columns=["condition", *filter(None, self[2:])])
        groups = values.groupby(cells["condition"])
        if self.size is None:
            means, noise = groups.mean(), (values - groups.transform("mean")).var()
            variance = (0 * means + noise).div(groups.size(), axis="index")
        else:
            sums, depth = groups.sum(), cells.groupby("condition")[self.size].sum()
            rates = (sums + 0.5).sum() / depth.sum()
            spread = ((values - np.outer(cells[self.size], rates)) ** 2).sum() / (sums + 0.5).sum()
            variance = spread / (0 * sums + np.outer(depth, rates) + 0.5)
            # The pseudo-count joins the expected count too. Alone, it would make every rare gene
            # seem to rise in every small condition, in both halves alike.
            expected = np.outer(depth, sums.loc["control"] / depth["control"])
            means = np.log((sums + 0.5) / (expected + 0.5))
        if "control" not in means.index:
            return means - means.median(), variance
        return (means - means.loc["control"]).drop("control"), (
            variance + variance.loc["control"]
        ).drop("control")


def load(root, name, **columns):
    cells = pd.read_csv(min((root / name).glob("data.csv*")))
    labels = set(cells["condition"]) - {"control"}
    targets = {label: label if label in cells else cb.Unknown() for label in labels}
    return RealScreen(cells, targets, **columns)


def papalexi(root):
    return load(root, "papalexi299", size="total_counts", batch="replicate", guide="guide")


SCREENS = {
    "dixit24": lambda root: load(root, "dixit24"),
    "frangieh61_coculture": lambda root: load(root, "frangieh61_coculture"),
    "papalexi299": papalexi,
}


def held_out_scores(screen):
    """Fit each half of each split, and score it on the other: a row for each weighting."""
    methods = "Default", "Mean difference", "The same, if z > 3"
    sums, seconds = {"Precision": np.zeros(5), "Equal": np.zeros(5)}, 0.0
    for seed in range(SPLITS):
        halves = screen.halves(seed)
        seen = [screen.shifts(half) for half in halves]
        for half, (own, variance), (other, noise) in zip(halves, seen, seen[::-1], strict=True):
            post, _, cpu = timed(
                lambda half=half: cb.discover(screen.study(half), threads=1, progressbar=False)
            )
            rows = own.index.intersection(other.index)
            own, other, variance = own.loc[rows], other.loc[rows], variance.loc[rows]
            fitted = post.response.to_pandas().reindex_like(own).fillna(0)
            guesses = fitted, own, own.where(own**2 > 9 * variance, 0)
            terms = [*(guess * (2 * other - guess) for guess in guesses), own * other, other**2]
            judged = rows.to_numpy()[:, None] != own.columns.to_numpy()  # No target's own shift.
            weights = judged / (variance + noise.loc[rows]), judged
            for total, weight in zip(sums.values(), weights, strict=True):
                total += [(weight * term).sum(axis=None) for term in terms]
            seconds += cpu / (2 * SPLITS)
    for weights, (*gained, shared, whole) in sums.items():
        yield {
            "Model": post.model,
            "Weights": weights,
            **{name: f"{gain / shared:.2f}" for name, gain in zip(methods, gained, strict=True)},
            "Split-half ceiling": f"{shared / whole:.2f}",
            "CPU s": f"{seconds:.1f}",
        }
