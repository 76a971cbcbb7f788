"""Whether conditions differ by more than the offsets between plates, judged without a graph.

Correlations and spreads are compared on ranks, which neither the scale nor heavy tails can sway.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.study.statistics import condition_rows, standardise
from causalbayes.study.study import Study

_FALSE_ALARMS = 1e-3  # For each of the two tests, in the whole study.
# Real replicates never agree exactly, so no difference is taken as better known than so many rows
# would make it.
_MOST_ROWS = 1000
FEWEST_ROWS = 5
_MOST_COLUMNS = 100  # With more, the correlations cost too much.
# The ranks bend the scale, so an offset changes the spread too: by up to so many times itself.
_STRETCH = 2.0
_RIDGE = 1e-6


class Profiles(NamedTuple):
    """Summaries of some conditions, one row each, scaled to a variance of about 1 / `rows`.

    Attributes
    ----------
    means, residuals
        The mean of each measurement, and of its residual on all the others.
    places, spreads
        The mean normal scores, and those of Fligner and Killeen's test of equal variances.
    links
        The rank correlations, and the frequency of each level of a category.
    """

    rows: Floats
    means: Floats
    residuals: Floats
    places: Floats
    spreads: Floats
    links: Floats

    def gaps(self, row: int) -> tuple[Floats, Floats]:
        """Return how far every condition lies from one: in shifts, and in all else."""
        means, residuals, places, spreads, links = (abs(part - part[row]) for part in self[1:])
        # A shift moves its target and the descendants, and the residuals of its target and the
        # parents. So the lesser of the two is large for the target alone.
        shifts = np.minimum(means, residuals)
        return shifts, np.c_[np.maximum(spreads - _STRETCH * places, 0.0), links]

    def changes(self, rivals: Ints) -> Floats:
        """Count, softly, the changes between each rival and all conditions, where rivals differ."""
        apart = np.max([np.hstack(self.gaps(row))[rivals].max(axis=0) for row in rivals], axis=0)
        # Summaries on which the rivals agree would only add noise.
        counts = [np.minimum(np.hstack(self.gaps(row)), apart) @ apart**2 for row in rivals]
        return np.sum(counts, axis=1).round(6)

    def differ(self) -> Bools:
        """Mark the pairs of conditions that surely differ by more than offsets."""
        count, size = self.means.shape
        level = _FALSE_ALARMS / (count * (count - 1))
        differ = np.zeros((count, count), dtype=bool)
        for row in range(count):
            shifts, others = self.gaps(row)
            variance = (1 / self.rows + 1 / self.rows[row] + 1 / _MOST_ROWS)[:, None]
            chance = np.sqrt(variance) * -ndtri(level / max(size + others.shape[1], 1))
            differ[row] = (others > chance).any(axis=1)
            if size > 1:
                # Offsets move every variable, or one variable in every plate. A treatment's shift
                # stands out from both.
                squares = shifts**2
                variables = (squares.sum(axis=1, keepdims=True) - squares) / (size - 1)
                plates = (squares.sum(axis=0) - squares) / max(count - 2, 1)
                offsets = np.maximum(variables, plates) * stdtrit(size - 1, level / size) ** 2
                differ[row] |= (squares > np.maximum(offsets, chance**2)).any(axis=1)
        return differ | differ.T


def profiles(study: Study, conditions: Ints, usable: Bools) -> Profiles:
    """Summarise the usable rows of these conditions."""
    every = condition_rows(study.rows.codes)
    chosen = (every[row][usable[every[row]]] for row in conditions)
    # Far more rows than can count would only cost time.
    thinned = [own[:: 1 + len(own) // (4 * _MOST_ROWS)] for own in chosen]
    rows = study.rows.take(np.concatenate(thinned))
    codes = np.searchsorted(conditions, rows.codes)
    members = condition_rows(codes)
    is_number = np.array([not column.levels for column in study.columns.values()])

    def means(values: Floats) -> Floats:
        return np.array([values[own].mean(axis=0) for own in members])

    def adjusted(values: Floats) -> Floats:
        """Standardise, and take out what the covariates explain."""
        values, covariates = standardise(values)[0], standardise(rows.covariates)[0]
        if covariates.size and values.size:
            # Slopes are found within conditions; between them only where that is all there is.
            x, y = (part - (1 - 1e-3) * means(part)[codes] for part in (covariates, values))
            values -= covariates @ np.linalg.lstsq(x, y, rcond=1e-8)[0]
        return values

    levels = [column[:, None] == np.unique(column) for column in rows.values.T[~is_number]]
    indicators = np.hstack([np.empty((len(codes), 0)), *levels])
    share = indicators.mean(axis=0)
    # A level that is too rare for the Normal approximation shows nothing.
    common = share * (1 - share) * np.bincount(codes).min() >= FEWEST_ROWS
    frequencies = means(adjusted(indicators[:, common]))

    values = adjusted(rows.values[:, is_number])
    linked = values if rows.covariates.size else np.c_[values, indicators]
    linked = linked[:, :0] if linked.shape[1] > _MOST_COLUMNS else linked
    correlations = np.array([_rank_correlations(linked[own]) for own in members])
    # Fisher's z of a rank correlation r has a variance of about (1 + r^2 / 2) / (rows - 3).
    correlations = np.arctanh(correlations) / np.sqrt(1 + np.mean(correlations**2, axis=0) / 2)

    scores = _scores(values)
    medians = np.array([np.median(scores[own], axis=0) for own in members])
    distances = abs(scores - medians[codes]).round(9)  # Rounding errors must not break ties.
    spreads = means(_scores(distances, start=0.5))

    centred = values - means(values)[codes]
    within = centred.T @ centred / (len(codes) - len(members)) + _RIDGE * np.eye(values.shape[1])
    precision = np.linalg.inv(within)
    return Profiles(
        np.bincount(codes).astype(float) - 3,
        means(values) / np.sqrt(within.diagonal()),
        means(values) @ precision / np.sqrt(precision.diagonal()),
        means(scores) / (scores - means(scores)[codes]).std(axis=0).clip(_RIDGE),
        spreads,
        np.c_[correlations, frequencies],
    )


def _rank_correlations(values: Floats) -> Floats:
    """Return Spearman's correlations, on average over the ways to break ties."""
    count, size = values.shape
    ranks = (_ranks(values) - (count + 1) / 2) / count
    return np.asarray(12 * (ranks.T @ ranks)[np.triu_indices(size, 1)] / count)


def _scores(values: Floats, start: float = 0.0) -> Floats:
    """Replace each column by the Normal quantiles of its ranks, from `start` up; standardised."""
    return standardise(ndtri(start + (1 - start) * _ranks(values) / (len(values) + 1)))[0]


def _ranks(values: Floats) -> Floats:
    return np.asarray(pd.DataFrame(values).rank(), dtype=float)
