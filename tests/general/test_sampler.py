"""The sampler against the enumeration of every structure on three variables."""

import itertools

import numpy as np
import pytest
from general.support import PLAIN, bind, log_weight, structure, walker
from scipy.special import softmax

import causalbayes as cb
from causalbayes.engines.choice import Running
from causalbayes.engines.general.run import run_general
from causalbayes.kernels.general.readout import find_blocks
from causalbayes.kernels.general.structure import HIDDEN, MOVES, PARENTS
from causalbayes.mechanisms.general.prior import as_bits

PAIRS = list(itertools.permutations(range(3), 2))
SETS = [mask | moves for mask in (0b011, 0b101, 0b110, 0b111) for moves in (0, MOVES)]


def every_structure(model):
    """Yield each structure with up to two hidden causes, and its share of the prior's k! orders."""
    allowed = np.isfinite(model.data(PLAIN)[0].families.log_prior[:, :, 0])
    causes = [list(c) for n in range(3) for c in itertools.combinations_with_replacement(SETS, n)]
    for chosen, hidden in itertools.product(itertools.product([0, 1], repeat=6), causes):
        arrows = list(itertools.compress(PAIRS, chosen))
        blocks, keys = np.zeros((2, 1, 3), np.int64)
        find_blocks(model.prior, structure(3, arrows, hidden)[None], blocks, keys)
        options = [np.flatnonzero(allowed[j]) if blocks[0, j] else [0] for j in range(3)]
        for states in itertools.product(*options):
            laid_out = structure(3, arrows, hidden, [(j, 0, s) for j, s in enumerate(states)])
            yield laid_out, 0.5 if len(set(hidden)) < len(hidden) else 1.0


@pytest.mark.parametrize(("hidden", "seed"), [([], 1), ([["a", "c"]], 2)])
def test_the_sampler_matches_enumeration(hidden, seed):
    sim = cb.datasets.simulate(
        [("a", "b"), ("b", "c")],
        hidden=hidden,
        rows=25,
        interventions={"t": cb.Shift("b")},
        random_seed=seed,
    )
    model = bind(sim.study(), side_effects=0.0, offset_variance=0.0)
    model.prior, model.drifts = model.prior._replace(most_hidden=2), {np.inf: 1.0}
    chain = walker(model)
    structures, shares = map(np.array, zip(*every_structure(model), strict=True))
    weights = softmax(np.log(shares) + [log_weight(chain, laid_out) for laid_out in structures])
    children = as_bits(structures[:, :, HIDDEN], 3)
    expected = np.tensordot(weights, as_bits(structures[:, :, PARENTS], 3), 1)
    shared = np.tensordot(weights, children @ children.mT, 1)
    assert ((expected > 0.1) & (expected < 0.9)).any()

    draws = run_general(
        model, None, cb.MCMC(chains=12, tolerance=0.004, max_sweeps=10**5), Running(0)
    )
    np.testing.assert_allclose(draws.graphs.matrices().mean(axis=0), expected, atol=0.02)
    np.testing.assert_allclose((draws.hidden.mT @ draws.hidden).mean(axis=0), shared, atol=0.02)
