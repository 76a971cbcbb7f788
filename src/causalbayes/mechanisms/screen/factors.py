"""What many genes do together: the state of a condition's cells, and shared programmes.

The mean state of n cells is noise, with variance 1 / n. A programme, such as stress, is a real
response that many targets set off, and no evidence of an edge.
"""

from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Singles
from causalbayes.common.resources import thread_map

_FOLDS, _MOST_PROGRAMMES = 5, 20
_FEWEST_ROWS, _FEWEST_GENES = 30, 20
_LOUDEST_ROW = 1.3  # In root mean square z: two rows alike make a path, and not a programme.
_ABOVE_NOISE = 1.02  # A singular value counts past this multiple of the Marchenko-Pastur edge.
_ACTIVITIES = np.r_[0, 4.0 ** np.arange(-2, 6)]  # The variances of a row's programme scores.


class Explained(NamedTuple):
    """By (row, gene): the factors' part of a shift, told from the other genes; its real part."""

    mean: Singles
    variance: Singles
    programme: Singles
    programme_variance: Singles


class Factors:
    """The loadings, and the prior of how active a row's programmes are."""

    def __init__(self, states: Floats, known: Floats, sd: Floats, cells: Floats) -> None:
        """`states` and the `known` programmes are by (factor, gene), in the shifts' units."""
        self._states, self._known, self._sd, self._cells = states, known, sd, cells
        self.learns = len(cells) >= _FEWEST_ROWS and len(sd) >= _FEWEST_GENES
        self._folds = np.arange(len(cells)) % (_FOLDS if self.learns else 1)
        self._programmes = [known] * (self._folds.max() + 1)
        self._activity = np.full(len(_ACTIVITIES), 1 / len(_ACTIVITIES))
        self._usual_cells = np.median(cells[cells >= min(cells.max(), 0.5)])
        self.found = 0

    def learn(self, scores: Singles, threads: int) -> None:
        """Find programmes in z scores. A row's come from other rows, or a hub would be its own."""
        scores = np.clip(scores / np.maximum(_rms(scores, 1)[:, None] / _LOUDEST_ROW, 1), -4, 4)
        spread = np.maximum(_rms(scores, 0), 1)
        scores /= spread
        found = thread_map(lambda k: _spikes(scores[self._folds != k]), range(_FOLDS), threads)
        self._programmes = [np.vstack([self._known, own * spread * self._sd]) for own in found]
        self.found = int(np.median(list(map(len, found))))

    def explain(self, shift: Singles, weight: Singles, parts: Explained, threads: int) -> None:
        """Regress each row on the loadings, with these precisions, and fill in `parts`."""

        def explain_fold(fold: int) -> Floats:
            loadings = np.vstack([self._states, self._programmes[fold]]).astype(np.float32)
            rows, (one, other) = self._folds == fold, np.triu_indices(len(loadings))
            products, own, seen = loadings[one] * loadings[other], weight[rows], shift[rows]
            gram = np.empty((len(own), len(loadings), len(loadings)))
            gram[:, one, other] = gram[:, other, one] = own @ products.T
            scores, covariance, used = self._scores(gram, (own * seen) @ loadings.T, rows)
            packed = (covariance[:, one, other] * (2 - (one == other))).astype(np.float32)
            variance, states = np.maximum(packed @ products, 0), len(self._states)
            rest = 1 - np.minimum(variance * own, 0.95)  # One less each gene's leverage.
            parts.mean[rows] = seen - (seen - scores @ loadings) / rest
            parts.variance[rows] = variance / rest
            parts.programme[rows] = scores[:, states:] @ loadings[states:]
            real = one >= states
            parts.programme_variance[rows] = np.maximum(packed[:, real] @ products[real], 0)
            return used

        used = 0.5 + np.sum(thread_map(explain_fold, range(len(self._programmes)), threads), axis=0)
        self._activity = used / used.sum()

    def _scores(self, gram: Floats, pull: Singles, rows: Bools) -> tuple[Singles, Floats, Floats]:
        """Return the scores' mean and covariance over the activities, and the use of each."""
        is_state = np.arange(gram.shape[1]) < len(self._states)
        activity = (_ACTIVITIES / self._usual_cells)[:, None, None]
        prior_sd = np.sqrt(np.where(is_state, 1 / self._cells[rows, None], activity))
        scales = prior_sd[..., None] * prior_sd[..., None, :]
        system = np.eye(len(is_state)) + scales * gram
        covariance = scales * np.linalg.inv(system)
        means = np.einsum("arij,rj->ari", covariance, pull)
        fits = ((means * pull).sum(axis=2) - np.linalg.slogdet(system)[1]) / 2
        chance = self._activity[:, None] * np.exp(fits - fits.max(axis=0))
        chance /= chance.sum(axis=0)
        mean = np.einsum("ar,ari->ri", chance, means)
        covariance += (means - mean)[..., None] * (means - mean)[..., None, :]
        covariance = np.einsum("ar,arij->rij", chance, covariance)
        return mean.astype(np.float32), covariance, chance.sum(axis=1)


def _rms(values: Singles, axis: int) -> Singles:
    return np.asarray(np.sqrt(np.mean(values**2, axis=axis)))


def _spikes(scores: Singles) -> Floats:
    """Return, by (programme, gene), the components that stand out of the noise left beside them."""
    rows, genes = scores.shape
    singular, directions = _leading(scores, min(_MOST_PROGRAMMES, rows // 4, genes // 4))
    before = np.arange(len(singular))
    left = np.sum(_rms(scores, 0) ** 2, dtype=float) * rows - np.cumsum(singular**2) + singular**2
    noise = np.maximum(left, 1e-9) / ((rows - before) * (genes - before))
    edge = _ABOVE_NOISE * (np.sqrt(rows) + np.sqrt(genes))
    strong = np.logical_and.accumulate(singular**2 / noise > edge**2)
    excess = (singular**2 / noise)[strong] - rows - genes  # Undoes what noise adds to a spike.
    size = np.sqrt((excess + np.sqrt(excess**2 - 4 * rows * genes)) / (2 * rows))
    return np.asarray(size[:, None] * directions[strong])


def _leading(matrix: Singles, rank: int) -> tuple[Floats, Singles]:
    """Return the largest singular values with their right vectors (Halko et al. 2011)."""
    if min(matrix.shape) > 4 * rank + 40:
        basis: Singles = np.random.default_rng(0).standard_normal(
            (len(matrix), rank + 10), np.float32
        )
        for _ in range(4):
            basis = np.linalg.qr(matrix @ (basis.T @ matrix).T)[0]
        matrix = basis.T @ matrix
    _, singular, directions = np.linalg.svd(matrix, full_matrices=False)
    return singular[:rank].astype(float), directions[:rank]
