"""Screens for the benchmarks: one that breaks the model's form, and large ones on disk."""

from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from causalbayes.datasets import SimulatedScreen


def kinetic_screen(genes=150, guides=3, cells=60, controls=3000, *, random_seed):
    """Simulate a screen from Hill kinetics, with none of the screen model's equations.

    A gene's transcription is the product of a Hill function for each regulator, and its level is
    the steady state. The network grows by preferential attachment within modules. A guide silences
    its target in only some of its cells. Cells come in three types, genes fire in bursts, and 3% of
    the reads are ambient.
    """
    rng = np.random.default_rng(random_seed)
    module, popularity = rng.integers(5, size=genes), np.full(genes, 0.3)
    pairs = []
    for gene in rng.permutation(genes):
        weight = popularity * np.where(module == module[gene], 6, 1) * (np.arange(genes) != gene)
        parents = rng.choice(genes, 1 + rng.poisson(1.2), replace=False, p=weight / weight.sum())
        popularity[parents] += 1
        pairs += [(parent, gene) for parent in parents]
    cause, effect = np.transpose(pairs)
    power = rng.choice([1, 2, -1, -2], len(pairs), p=[0.4, 0.25, 0.2, 0.15])
    half, leak = rng.lognormal(-0.3, 0.5, len(pairs)), rng.uniform(0.15, 0.6, len(pairs))
    into = sparse.csr_array((np.ones(len(pairs)), (np.arange(len(pairs)), effect)))

    def drive(level):
        return leak + (1 - leak) / (1 + (half / level) ** power)

    def steady(factors):
        """Return levels, relative to the wild type, when transcription is multiplied so."""
        level = np.ones_like(factors)
        for _ in range(80):
            regulation = np.exp(np.log(drive(level[:, cause]) / drive(1.0)) @ into)
            level += 0.4 * (factors * regulation - level)
        return level

    count = genes * guides
    silenced = np.ones((count + 1, genes))
    silenced[np.arange(count), np.arange(count) // guides] = rng.uniform(0.03, 0.3, count)
    penetrance = np.append(rng.beta(5, 2, count) * (rng.random(count) > 0.15), 0)
    types, shares = np.exp(rng.normal(0, 0.2, (3, genes))), np.array([0.5, 0.3, 0.2])
    levels = np.array([steady(silenced * own) for own in types])
    mean = np.tensordot(shares, levels, 1)
    mean = penetrance[:, None] * mean + (1 - penetrance[:, None]) * mean[-1]

    codes = np.r_[np.full(controls, count), np.arange(count).repeat(rng.poisson(cells, count))]
    acted = np.where(rng.random(len(codes)) < penetrance[codes], codes, count)
    rates = levels[rng.choice(3, len(codes), p=shares), acted]
    bursts = rng.uniform(2, 12, genes)
    rates = 0.97 * rates * rng.gamma(bursts, 1 / bursts, rates.shape) + 0.03 * mean[-1]
    depth = rng.gamma(6, 1 / 6, len(codes))
    counts = rng.poisson(depth[:, None] * rates * rng.lognormal(0.7, 1, genes))

    names = [f"G{gene}" for gene in range(genes)]
    labels = np.array([f"G{k // guides}_{k % guides + 1}" for k in range(count)] + ["control"])
    notes = {"guide": labels[codes], "batch": 1, "total_counts": rng.poisson(1e4 * depth)}
    signs = np.zeros((genes, genes))
    signs[cause, effect] = np.sign(power)
    return SimulatedScreen(
        pd.concat([pd.DataFrame(notes), pd.DataFrame(counts, columns=names)], axis="columns"),
        pd.DataFrame(signs, names, names),
        pd.DataFrame(np.log(0.97 * mean[:-1] / mean[-1] + 0.03), labels[:-1], names),
        pd.Series(penetrance[:-1], labels[:-1]),
    )


class Size(NamedTuple):
    targets: int
    genes: int
    cells: int


def write_large_screen(path, size, seed=0):
    """Write a sparse .h5ad file block by block, with two guides a target; return the true edges."""
    import anndata

    rng, (targets, genes, cells) = np.random.default_rng(seed), size
    reach = np.minimum(rng.pareto(1.3, targets) + 0.05, genes / 8)
    cause = np.arange(targets).repeat(
        rng.poisson(3 * genes * reach / reach.sum()).clip(max=genes // 4)
    )
    effect = (cause + rng.integers(1, genes, len(cause))) % genes
    sizes = rng.lognormal(-1.05, 0.45, len(cause)).clip(max=1) * rng.choice([1, 1, -1], len(cause))
    slopes = sparse.csr_array((sizes, (cause, effect)), shape=(genes, genes), dtype=np.float32)
    total = term = np.eye(targets + 1, genes, dtype=np.float32)
    for _ in range(6):
        total = total + (term := term @ slopes)
    dose = np.append(np.log(rng.uniform(0.1, 0.7, 2 * targets)), 0).astype(np.float32)
    codes = np.where(rng.random(cells) < 0.05, 2 * targets, rng.integers(2 * targets, size=cells))
    batch = rng.integers(4, size=cells)
    levels = np.float32(rng.normal(-1, 1.2, genes) + rng.normal(0, 0.2, (4, genes)))
    states = np.float32(rng.normal(0, 0.15, (5, genes)))
    labels = np.array([f"G{k // 2}_{k % 2 + 1}" for k in range(2 * targets)] + ["non-targeting"])
    obs = pd.DataFrame({"guide": pd.Categorical(labels[codes]), "batch": batch}).rename(index=str)
    anndata.AnnData(obs=obs, var=pd.DataFrame(index=[f"G{k}" for k in range(genes)])).write_h5ad(
        path
    )
    with h5py.File(path, "a") as file:
        for rows in np.array_split(np.arange(cells), -(-cells * genes // 10**7)):
            logs = dose[codes[rows], None] * total[codes[rows] // 2] + levels[batch[rows]]
            logs += np.float32(rng.normal(size=(len(rows), 5))) @ states
            logs += np.float32(rng.normal(0, 0.35, (len(rows), 1)))
            block = sparse.csr_matrix(rng.poisson(np.exp(logs)), dtype=np.float32)
            if "X" in file:
                anndata.io.sparse_dataset(file["X"]).append(block)
            else:
                anndata.io.write_elem(file, "X", block, dataset_kwargs={"indptr_dtype": np.int64})
    return {(f"G{a}", f"G{b}") for a, b in zip(cause, effect, strict=True)}
