"""The total weight of a graph prior."""

import decimal
import math
from decimal import Decimal

from causalbayes.common.resources import thread_count
from causalbayes.engines.exact.listing import list_families
from causalbayes.engines.exact.solve import require_feasible, solve
from causalbayes.mechanisms.prior import StructurePrior


def log_prior_total(prior: StructurePrior) -> float:
    """Return the log of the sum of the prior weights of all DAGs."""
    if prior.is_symmetric:
        return _by_size(prior)
    threads = thread_count(None)
    count = sum(prior.set_counts)
    require_feasible(prior.size, count, count_orders=prior.count_orders, threads=threads)
    families = list_families(None, prior, threads)
    return solve(families, count_orders=prior.count_orders, threads=threads).log_total


def _by_size(prior: StructurePrior) -> float:
    """Sum a prior that treats all variables alike, by Robinson's recursion over sinks.

    With alpha(m) the weight of all parent sets among m variables, the DAGs on n weigh
    total(n) = sum over k >= 1 of (-1)^(k + 1) C(n, k) alpha(n - k)^k total(n - k).
    """
    size = prior.size
    # No term exceeds 2^p times the sum, so p more digits cover all that cancels.
    with decimal.localcontext(decimal.Context(prec=30 + size)):
        weights = [Decimal(weight).exp() for weight in prior.size_log_weights.tolist()]
        alpha = [sum(math.comb(m, k) * weights[k] for k in range(m + 1)) for m in range(size)]
        if prior.count_orders:
            return float(Decimal(math.factorial(size) * math.prod(alpha)).ln())
        totals = [Decimal(1)]
        for n in range(1, size + 1):
            terms = (math.comb(n, m) * (-alpha[m]) ** (n - m) * totals[m] for m in range(n))
            totals.append(-sum(terms, Decimal(0)))
        return float(totals[-1].ln())
