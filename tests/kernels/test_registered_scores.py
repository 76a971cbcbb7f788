"""A model defined here goes through the sampler's function pointers with no edit to the package."""

import inspect
from pathlib import Path
from typing import NamedTuple

import numpy as np

from causalbayes.kernels.cache import reachable
from causalbayes.kernels.jit import kernel
from causalbayes.kernels.sampler.additions import addition_gains
from causalbayes.kernels.sampler.scorer import CELL_WORDS, Weights, fill_cell
from causalbayes.kernels.sampler.search import weigh_dag
from causalbayes.kernels.scores import local


class EdgeRewards(NamedTuple):
    rewards: np.ndarray


@kernel
def reward_score(model, child, parents):
    total = 0.0
    for parent in parents:
        total += model.rewards[child, parent]
    return total


local.register_score(EdgeRewards, reward_score)


def test_a_registered_model_is_scored_and_gets_the_generic_gains():
    rewards = np.arange(9.0).reshape(3, 3)
    prior = np.zeros(4), np.zeros((3, 3)), np.zeros((3, 3), bool), np.zeros(3, np.int64)
    weights = Weights(EdgeRewards(rewards), 0, *prior, np.zeros((8, 2), np.int64))
    cell = np.zeros(CELL_WORDS, np.int64)
    fill_cell(weights, cell)
    chain = np.array([[0, 0], [1, 0], [1, 1]])
    assert weigh_dag(np.array([cell.ctypes.data]), chain) == rewards[1, 0] + rewards[2, 1]
    expected = [[0, 1, 2], [-3, 0, 5], [6, -7, 0]]
    np.testing.assert_array_equal(addition_gains(cell.ctypes.data, chain), expected)


def test_the_cache_sees_the_source_of_every_score_in_the_package():
    def file(thing):
        return Path(inspect.getfile(inspect.unwrap(thing)))

    for model, score in local._SCORES.items():
        if file(score).is_relative_to(file(local).parents[1]):
            seen = reachable(file(local)) | reachable(file(model))
            assert {file(score), file(local._GAINS[model])} <= seen
