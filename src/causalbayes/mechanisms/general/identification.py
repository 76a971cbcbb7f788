"""Which arrows the design can tell from their reverse, and from a hidden cause.

An arrow a -> b is *tested* if something is known to point into a, and is not linked to b: were the
link a hidden cause or an arrow into a, that something would leave b alone. This is the first rule
of FCI (Zhang 2008), with each treatment as one more variable that nothing causes (Mooij, Magliacane
and Claassen 2020). Treatments, colliders, knowledge and tested arrows point into a variable.
"""

import numpy as np

from causalbayes.common.arrays import Bools
from causalbayes.graphs.draws import GraphDraws
from causalbayes.mechanisms.prior import StructurePrior


def tested_arrows(graphs: GraphDraws, changed: Bools, prior: StructurePrior) -> Bools:
    """Mark them by (draw, cause, effect); `changed` is by (condition, variable)."""
    arrows, size = graphs.matrices(), prior.size
    others = ~np.eye(size, dtype=bool)
    heads = (arrows | _through(graphs.hidden.mT, graphs.hidden)) & others
    apart = ~(heads | heads.mT) & others
    # A treatment that changes b and not a is unlinked to a, so it makes a collider with a -> b.
    one_sided = _through(changed.T, ~changed)
    known = heads & (_through(apart, heads) | one_sided.T | ~prior.permitted.T)
    tested = arrows & (one_sided | prior.required)
    for _ in range(size):
        known |= tested
        tested, before = tested | arrows & _through(known.mT, apart), tested
        if np.array_equal(tested, before):
            break
    return tested if prior.hidden_causes else arrows & (known | tested)


def _through(left: Bools, right: Bools) -> Bools:
    """Compose two relations."""
    return left.astype(np.float32) @ right.astype(np.float32) > 0
