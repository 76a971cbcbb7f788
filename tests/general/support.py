"""Small studies and structures for the tests of the general model's kernels."""

import numpy as np

import causalbayes as cb
from causalbayes.engines.general.atlas import Atlas, Stop
from causalbayes.engines.general.walker import Walker
from causalbayes.kernels.general.structure import HIDDEN, PARENTS, STATES
from causalbayes.mechanisms.general.model import GeneralModel, Setting
from causalbayes.mechanisms.prior import structure_prior

PLAIN = Setting(0.0, np.inf)


def bind(study, knowledge=None, **options):
    prior = structure_prior(study.variables, knowledge=knowledge)
    return GeneralModel(cb.BGe(**options).bind(study), prior, study.design.targets())


def walker(model, setting=PLAIN, seed=0):
    atlas = Atlas(model.prior, model.data(setting)[0], Stop())
    return Walker(atlas, np.random.default_rng(seed))


def structure(size, arrows=(), hidden=(), states=()):
    """`hidden` holds masks, and `states` holds (variable, treated condition, state)."""
    laid_out = np.zeros((size, STATES + 1), np.int64)
    for cause, effect in arrows:
        laid_out[effect, PARENTS] |= 1 << cause
    laid_out[: len(hidden), HIDDEN] = hidden
    for node, condition, state in states:
        laid_out[node, STATES] |= state << 2 * condition
    return laid_out


def log_weight(chain, laid_out):
    return chain.weigh(laid_out, 0, laid_out, chain.atlas.memo, side_effects=False).log_weight
