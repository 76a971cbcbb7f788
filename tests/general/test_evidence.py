"""A block's evidence, against a density written from the rows and against importance sampling."""

import numpy as np
import pandas as pd
import pytest
from general.support import PLAIN, bind, log_weight, structure, walker
from scipy import stats
from scipy.special import logsumexp

import causalbayes as cb
from causalbayes.kernels.general.memo import EVIDENCE
from causalbayes.kernels.general.structure import MOVES, PARENTS
from causalbayes.kernels.scores.mechanisms import PERFECT, SHIFTED, SOFT
from causalbayes.kernels.scores.states import summed_score
from causalbayes.mechanisms.general.drift import Drift
from causalbayes.mechanisms.general.model import Setting
from causalbayes.mechanisms.general.prior import as_bits

NAMES = ["a", "b", "c"]
DONE = {"ta": cb.Shift("a"), "tb": cb.Soft("b"), "tc": cb.Perfect("c")}
STATES = [(0, 0, SHIFTED), (1, 1, SOFT), (2, 2, PERFECT)]
CASES = {
    "loop": ([(0, 1), (1, 2), (2, 0)], []),
    "hidden": ([(0, 1)], [0b111]),
    "both": ([(0, 1), (1, 2), (2, 0)], [0b110]),
    "moving": ([(0, 1)], [0b111 | MOVES]),
}


def simulated(arrows, hidden, seed):
    graph = cb.Graph.from_edges([(NAMES[i], NAMES[j]) for i, j in arrows], NAMES)
    causes = [[name for k, name in enumerate(NAMES) if mask >> k & 1] for mask in hidden]
    return cb.datasets.simulate(
        graph, hidden=causes, rows=300, interventions=DONE, random_seed=seed
    ).study(declared=True)


class Density:
    """The log joint density of a block of all three variables, as the manual states it."""

    def __init__(self, study, model, arrows, hidden):
        moments = model.score.statistics
        values = (study.data.to_numpy() - moments.center) / moments.scale
        self.rows = [values[study.rows.codes == code] for code in range(4)]
        self.arrows, self.mask, self.moves = arrows, sum(hidden) & 7, sum(hidden) >= MOVES
        self.size = len(self(np.ones((1, 100)), count=True))

    def __call__(self, theta, count=False):
        taken, total = [], np.zeros(len(theta))

        def take():
            taken.append(theta[:, len(taken)])
            return taken[-1]

        def mechanism(node, intercept_variance, cut=False):
            nonlocal total
            parents = [] if cut else [i for i, j in self.arrows if j == node]
            slopes, intercept, sigma = np.zeros((len(theta), 3)), take(), np.exp(take())
            loading = take() if self.mask >> node & 1 and not cut else 0 * sigma
            noise = sigma**2 + loading**2
            total += stats.invgamma.logpdf(noise, (3 + len(parents)) / 2, scale=0.25)
            total += np.log(2 * noise) + stats.norm.logpdf(
                intercept, 0, np.sqrt(noise * intercept_variance)
            )
            if self.mask >> node & 1 and not cut:
                total += stats.t.logpdf(loading, 2, scale=sigma)
            for parent in parents:
                slopes[:, parent] = take()
                total += stats.norm.logpdf(slopes[:, parent], 0, np.sqrt(2 * noise))
            return [slopes, intercept, sigma, loading]

        shared = [mechanism(node, 1.0) for node in range(3)]
        if self.mask:
            signal = sum((loading / sigma) ** 2 for *_, sigma, loading in shared)
            total += np.log(signal / (1 + signal))
        for condition, rows in enumerate(self.rows):
            used, node = [list(parts) for parts in shared], condition - 1
            wide = 10 + rows[:, node].mean() ** 2
            if condition == 1:
                shift, noise = take(), shared[0][2] ** 2 + shared[0][3] ** 2
                total += stats.norm.logpdf(shift, 0, np.sqrt(noise * wide))
                used[0][1] = used[0][1] + shift
            elif condition:
                used[node] = mechanism(node, 1 + wide, cut=condition == 3)
            slopes, intercept, sigma, loading = (
                np.stack(p, axis=1) for p in zip(*used, strict=True)
            )
            if self.moves and condition:
                total += stats.cauchy.logpdf(mean := take(), scale=0.3)
                total += stats.cauchy.logpdf(log_spread := take(), scale=0.3)
                loading = loading * np.exp(log_spread)[:, None]
                intercept = intercept + loading * mean[:, None]
            system = np.eye(3) - slopes
            root = np.linalg.qr(np.c_[rows, np.ones(len(rows))], mode="r")  # Same sums of squares.
            errors = root[:, :3] @ system.mT - root[:, 3:] * intercept[:, None]
            covariance = sigma[:, None] ** 2 * np.eye(3) + loading[:, None] * loading[..., None]
            squares = np.einsum("dij,dij->d", np.linalg.inv(covariance), errors.mT @ errors)
            log_det = np.log(np.maximum(np.linalg.det(system), 1e-300))
            total += (
                len(rows) * (log_det - np.linalg.slogdet(2 * np.pi * covariance)[1] / 2)
                - squares / 2
            )
        return taken if count else total


def importance_sample(density, rng, *, two_modes):
    """Find the mode and the curvature by differences, and weigh Student draws about it."""
    from scipy.optimize import minimize

    steps = 1e-4 * np.eye(density.size)

    def loss_and_gradient(theta):
        values = -density(np.vstack([theta, theta + steps, theta - steps]))
        return values[0], np.subtract(*values[1:].reshape(2, -1)) / 2e-4

    starts = (0.3 * rng.standard_normal(density.size) for _ in range(3))
    mode = min((minimize(loss_and_gradient, x, jac=True) for x in starts), key=lambda r: r.fun).x
    hessian = np.array(
        [loss_and_gradient(mode + s)[1] - loss_and_gradient(mode - s)[1] for s in steps]
    )
    shape = np.linalg.inv((hessian + hessian.T) / 4e-4)
    for count in 5000, 5000, 5000, 200_000:  # Adapt, for a cause of two leaves a curved ridge.
        proposal = stats.multivariate_t(mode, shape, df=4, seed=rng)
        draws = proposal.rvs(count)
        weights = density(draws) - proposal.logpdf(draws)
        clipped = np.exp(np.minimum(weights - np.sort(weights)[-300], 0))
        mode, shape = np.average(draws, 0, clipped), np.cov(draws.T, aweights=clipped)
    assert 2 * logsumexp(weights) - logsumexp(2 * weights) > np.log(100)
    return logsumexp(weights) - np.log(len(draws)) + two_modes * np.log(2)


@pytest.mark.parametrize("case", CASES)
def test_laplace_matches_importance_sampling(case):
    arrows, hidden = CASES[case]
    study = simulated(arrows, hidden, seed=3)
    model, laid_out = bind(study, side_effects=0.0), structure(3, arrows, hidden, STATES)
    prior = model.prior
    has_loop = np.linalg.matrix_power(as_bits(laid_out[:, PARENTS], 3), 3).any()
    log_prior = prior.count_weights[len(arrows)] + prior.loop_weight * has_loop
    for mask in hidden:
        log_prior += prior.set_weights[(mask & 7).bit_count()] + prior.move_weights[mask >> 62]
    density, rng = Density(study, model, arrows, hidden), np.random.default_rng(0)
    expected = importance_sample(density, rng, two_modes=bool(hidden))
    assert log_weight(walker(model), laid_out) - log_prior == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize("setting", [PLAIN, Setting(0.1, 100.0)])
@pytest.mark.parametrize("kind", [cb.Shift("b"), cb.Soft("b"), cb.Activity("a", blocked=True)])
def test_a_block_of_one_has_the_conjugate_evidence(setting, kind):
    sim = cb.datasets.simulate([("a", "b")], interventions={"t": kind}, random_seed=1)
    data = sim.data.assign(plate=np.resize(["p", "q", "r"], len(sim.data)))
    study = cb.Study(data, "condition", {"t": kind}, covariates="plate")
    chain = walker(bind(study, side_effects=0.0), setting)
    state = {cb.Shift: SHIFTED, cb.Soft: SOFT}.get(type(kind), 0)
    laid_out = structure(2, [(0, 1)], states=[(1, 0, state)])
    expected = summed_score(chain.atlas.data.families, 1, np.array([0]))
    assert fit_alone(chain, laid_out, 0b10) == pytest.approx(expected, abs=0.05)


def fit_alone(chain, laid_out, members):
    """To draw its equation, a variable is fitted as a block; that is the memo's last entry."""
    chain.draw_equations(laid_out[None], np.array([[members, 0, 1]]), np.array([0]))
    table, values, _ = chain.learned().memo
    return values[table[:, 1].max() + EVIDENCE]


def test_drift_is_the_wishart_density_of_each_covariance():
    study = simulated([(0, 1)], [], seed=1)
    statistics, sigma = study.statistics, np.array([[1, 0.3, 0], [0.3, 1, 0.1], [0, 0.1, 0.8]])
    drift = Drift(statistics, 3, bind(study).score.conjugate)

    def gaussian(nu):
        moments, rows, constant = drift.at(nu)
        log_det = np.linalg.slogdet(2 * np.pi * sigma)[1]
        squares = np.einsum("ij,cij->", np.linalg.inv(sigma), moments.scatter)
        return constant - ((rows - 1).sum() * log_det + squares) / 2

    def wishart(freedom):
        return sum(
            stats.wishart(freedom, sigma / freedom).logpdf(w / 299) for w in statistics.scatter
        )

    expected = wishart(3 + 1 / (1 / 296 + 1 / 30)) - wishart(299)
    assert gaussian(30.0) - gaussian(np.inf) == pytest.approx(expected)


def test_a_saturated_sensor_buys_no_hidden_cause():
    sim = cb.datasets.simulate(
        [("a", "b"), ("b", "c")], interventions={"up": cb.Shift("a")}, rows=400, random_seed=0
    )
    rng = np.random.default_rng(0)
    data = sim.data.assign(b=sim.data.a + 0.03 * rng.normal(size=800), c=rng.normal(size=800))
    stuck = data[:400].assign(condition="gain", a=rng.normal(size=400), b=9.0)
    study = cb.Study(pd.concat([data, stuck]), "condition", {"up": "a", "gain": "b"})
    post = cb.discover(study)
    assert post.hidden_probability.loc["a", "b"] < 0.5
    assert post.edge_probability.loc["a", "b"] > 0.95


@pytest.mark.parametrize("spread", [0, 0.01, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_a_knockout_that_hardly_varies_directs_its_arrows(seed, spread):
    noise = np.random.default_rng(seed).normal(size=(3, 600))
    b = np.r_[noise[0, :300] + noise[1, :300], spread * noise[1, 300:] - 5]
    data = pd.DataFrame({"a": noise[0], "b": b, "c": b + noise[2]})
    post = cb.discover(cb.Study(data, np.repeat(["control", "out"], 300), {"out": "b"}))
    assert post.edge_probability.loc["b", "c"] > 0.95
    assert post.edge_probability.loc["b", "a"] < 0.05
    assert post.fit.draws.setting == (0, 5000)  # It is no sign of offsets, or of drift.


@pytest.mark.parametrize("seed", range(3))
def test_a_variable_that_is_off_in_the_controls_buys_no_hidden_cause(seed):
    noise = np.random.default_rng(seed).normal(size=(3, 600))
    b = np.r_[np.zeros(300), 3 + noise[0, 300:] + noise[1, 300:]]
    data = pd.DataFrame({"a": noise[0], "b": b, "c": b + noise[2]})
    post = cb.discover(cb.Study(data, np.repeat(["control", "on"], 300), {"on": "b"}))
    assert post.hidden_probability.max() < 0.5
    assert post.edge_probability.loc["b", "c"] > 0.95


def test_a_blocked_parent_changes_its_child_inside_a_block():
    done = {"block": cb.Activity("a", blocked=True), "push": cb.Shift("b")}
    sim = cb.datasets.simulate(
        [("a", "b"), ("b", "c")], hidden=[["b", "c"]], interventions=done, rows=1000, random_seed=0
    )
    post = cb.discover(sim.study(declared=True))
    assert post.hidden_probability.loc["b", "c"] > 0.9
    assert post.mechanism_change.loc["block", "b"] > 0.9
