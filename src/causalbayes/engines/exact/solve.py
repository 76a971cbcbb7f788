"""The exact engine: sums, draws and the maximum over all DAGs on the listed parent sets."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.common.resources import require_memory, thread_map
from causalbayes.engines.exact.dag_sums import MAX_WORKERS, DagSums, loosest_first
from causalbayes.engines.exact.families import Families, move_bits
from causalbayes.engines.exact.maxima import Maxima
from causalbayes.engines.exact.order_sums import NO_DAG, THREADED_FROM, Table
from causalbayes.errors import KnowledgeError, TooLargeError
from causalbayes.kernels.exact import draws, wide
from causalbayes.kernels.exact.subset_sums import FamilyWeights
from causalbayes.kernels.exact.wide import Wide

MAX_VARIABLES = 26
_DRAWS_IN_SLICE = 500
_BYTES_PER_FAMILY = 72
_SMALLER = 'Use method="mcmc", or fewer variables.'


@dataclass(frozen=True, eq=False)
class Solution:
    """The posterior over all DAGs on some families.

    Attributes
    ----------
    log_total
        The log of the sum of the weights of all DAGs, not normalised by the prior's.
    edge_probability
        Shape (cause, effect). Exactly 0 for an edge in no listed set, and 1 for one in all.
    family_probability
        For each variable, the posterior probability of each of its listed sets.
    """

    log_total: float
    edge_probability: Floats
    family_probability: tuple[Floats, ...]


def solve(families: Families, *, count_orders: bool, threads: int = 1) -> Solution:
    """Sum over all DAGs, each counted once or, with `count_orders`, once for each of its orders."""
    size, threads = _admit(families, count_orders, threads)
    order = None if count_orders else loosest_first(families)
    table = Table(families if order is None else families.reordered(order), threads)
    if count_orders:
        heads, tails = table.sum_orders()
        table.differentiate(heads, tails)
        log_total = float(tails.logs(0))
    else:
        tails = table.sum_tails()
        log_total = DagSums(table.values, tails, size, threads).differentiate()
    listed, edges = table.probabilities(tails)
    by_variable = [listed[start:stop] for start, stop in pairwise(table.lists.starts.tolist())]
    if order is not None:
        place = np.argsort(order)
        edges, by_variable = edges[np.ix_(place, place)], [by_variable[node] for node in place]
    return Solution(table.log_scale + log_total, edges, tuple(by_variable))


def draw_dags(
    families: Families,
    count: int,
    rng: np.random.Generator,
    *,
    count_orders: bool,
    threads: int = 1,
) -> Ints:
    """Return independent draws from the posterior, as parent masks of shape (count, variables)."""
    size, threads = _admit(families, count_orders, threads)
    order = None if count_orders else loosest_first(families)
    table = Table(families if order is None else families.reordered(order), threads)
    heads, ends = table.sum_orders()
    table.differentiate(heads, ends)
    lists, alpha = _likeliest_first(table.lists, table.probabilities(ends)[0]), table.values
    table.sum_subsets()
    if not count_orders:
        ends = DagSums(alpha, ends, size, threads).outside(heads)

    def draw_slice(uniforms: Floats) -> Ints:
        terms = 2 if count_orders else 1 << size
        scratch = (np.empty(terms, np.int64), *Wide.empty(terms), np.empty(size, np.int64))
        drawn = np.empty((len(uniforms), size), np.int64)
        waiting = draws.Waiting(*scratch, np.empty(size))
        draws.draw(lists, alpha, ends, count_orders, uniforms, waiting, drawn)
        return drawn

    parents, pending = np.empty((count, size), np.int64), np.arange(count)
    while len(pending):
        rows, pending = np.split(pending, [100 * _DRAWS_IN_SLICE])
        uniforms = 1.0 - rng.random((len(rows), size, 2))
        slices = np.split(uniforms, range(_DRAWS_IN_SLICE, len(rows), _DRAWS_IN_SLICE))
        parents[rows] = np.concatenate(thread_map(draw_slice, slices, threads))
        pending = np.append(pending, rows[(parents[rows] < 0).any(axis=1)])
    return parents if order is None else move_bits(parents, order)[:, np.argsort(order)]


def best_dag(families: Families, *, threads: int = 1) -> Ints:
    """Return the parent masks of a DAG with the largest product of weights."""
    _, threads = _admit(families, True, threads)
    return Maxima(families, threads).best_dag


def required_bytes(
    variables: int, families: float = 0, *, count_orders: bool, threads: int = 1
) -> float:
    """Return the most memory that the engine takes for a total number of listed parent sets."""
    per_subset = (wide.BYTES + 1) * variables / 2 + 2 * wide.BYTES
    if not count_orders:
        per_subset += 32 + 8 * min(threads, MAX_WORKERS)
    return per_subset * 2.0**variables + _BYTES_PER_FAMILY * families


def require_feasible(
    variables: int, families: float = 0, *, count_orders: bool, threads: int = 1
) -> None:
    """Refuse a problem that is past the limit of `MAX_VARIABLES`, or would not fit in memory."""
    if variables > MAX_VARIABLES:
        raise TooLargeError(
            f"The exact engine takes at most {MAX_VARIABLES} variables, and there are "
            f"{variables:,}.",
            code="too_large_for_exact",
            remedy=_SMALLER,
        )
    needed = required_bytes(variables, families, count_orders=count_orders, threads=threads)
    require_memory(
        needed, f"The exact posterior over {variables} variables", _SMALLER, "too_large_for_exact"
    )


def is_feasible(
    variables: int, families: float = 0, *, count_orders: bool, threads: int = 1
) -> bool:
    """Tell whether `require_feasible` accepts a problem."""
    try:
        require_feasible(variables, families, count_orders=count_orders, threads=threads)
    except TooLargeError:
        return False
    return True


def useful_threads(variables: int, threads: int) -> int:
    """Return how many threads pay for their start."""
    return threads if variables >= THREADED_FROM else 1


def estimated_seconds(
    variables: int, families: float = 0, *, count_orders: bool, threads: int = 1
) -> float:
    """Return a rough time for `solve`, without scoring; infinite past `MAX_VARIABLES`.

    Under a modular prior, pure noise takes twice as long, and a dense graph a tenth.
    """
    if variables > MAX_VARIABLES:
        return np.inf
    nanoseconds = 15 * variables * 2.0 ** (variables - 1) + 100 * families
    if not count_orders:
        nanoseconds += 3.0**variables
    return float(1e-9 * nanoseconds / min(threads, MAX_WORKERS) ** 0.8)


def _admit(families: Families, count_orders: bool, threads: int) -> tuple[int, int]:
    """Check that a problem can be solved; return its size and the threads worth using."""
    size, lengths = len(families.masks), [len(masks) for masks in families.masks]
    threads = useful_threads(size, threads)
    require_feasible(size, sum(lengths), count_orders=count_orders, threads=threads)
    if not all(lengths):
        raise KnowledgeError(NO_DAG)
    return size, threads


def _likeliest_first(lists: FamilyWeights, probability: Floats) -> FamilyWeights:
    """Reorder each variable's sets, so that a scan for a drawn one ends early."""
    # Only the magnitude matters, and small integers sort in linear time.
    rarity = -np.frexp(probability + 1e-30)[1].astype(np.int8)
    order = np.concatenate(
        [
            start + np.argsort(rarity[start:stop], kind="stable")
            for start, stop in pairwise(lists.starts)
        ]
    )
    return FamilyWeights(
        lists.starts, lists.masks[order], lists.mantissa[order], lists.exponent[order]
    )
