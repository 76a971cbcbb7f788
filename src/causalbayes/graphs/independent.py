"""Draws of graphs whose arrows are independent, in time linear in the arrows drawn."""

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.common.resources import require_memory
from causalbayes.graphs.draws import GraphDraws


def draw_arrows(chance: Floats, count: int, rng: np.random.Generator) -> tuple[Ints, Ints, Ints]:
    """List the draw, the cause and the effect of each arrow; an arrow skips to its next draw."""
    require_memory(60 * count * chance.sum(), f"Drawing {count:,} graphs", "Draw fewer.")
    cells = np.flatnonzero(chance > 0)
    rate = -np.log1p(-np.minimum(chance.ravel()[cells], 1 - 1e-12, dtype=float))
    draw, found = np.full(len(cells), -1.0), [np.empty((2, 0), np.int64)]
    while len(cells):
        draw = draw + 1 + np.floor(rng.standard_exponential(len(cells)) / rate)
        cells, rate, draw = (array[draw < count] for array in (cells, rate, draw))
        found.append(np.array([draw, cells], dtype=np.int64))
    draws, cells = np.hstack(found)
    return draws, *np.divmod(cells, len(chance))


def independent_graphs(
    draws: Ints, causes: Ints, effects: Ints, count: int, size: int
) -> GraphDraws:
    """Lay those arrows out as parent sets."""
    order = np.lexsort((causes, family := draws * size + effects))
    families, starts, sizes = np.unique(family[order], return_index=True, return_counts=True)
    width = int(sizes.max(initial=1))
    require_memory(8 * width * len(families), f"Drawing {count:,} graphs", "Draw fewer.")
    sets, chosen = np.full((len(families) + 1, width), -1), np.zeros(count * size, np.int64)
    chosen[families] = 1 + np.arange(len(families))
    sets[chosen[family[order]], np.arange(len(order)) - starts.repeat(sizes)] = causes[order]
    return GraphDraws.without_hidden(sets, chosen.reshape(count, size))


def loop_shares(chance: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Estimate the probability that each pair lies on one loop."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    (draws, causes, effects), size = draw_arrows(chance, count, rng), len(chance)
    ends = draws * size + causes, draws * size + effects
    links = coo_array((np.ones(len(draws), dtype=bool), ends), shape=(count * size,) * 2)
    groups = connected_components(links, connection="strong")[1]
    looped = np.flatnonzero(np.bincount(groups)[groups] > 1)
    loops, numbers = np.unique(groups[looped], return_inverse=True)
    members = np.zeros((size, len(loops)), np.float32)
    members[looped % max(size, 1), numbers] = 1
    shares = members @ members.T / count
    np.fill_diagonal(shares, 0)
    return np.asarray(shares)
