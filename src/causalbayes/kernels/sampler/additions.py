"""The estimated gain of every edge that could be added to a DAG."""

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.jit import kernel
from causalbayes.kernels.sampler.pointers import estimate_gains


@kernel
def addition_gains(scorer: int, parents: Ints) -> Floats:
    """Estimate each further parent's gain, by (child, parent), whether or not it closes a cycle."""
    gains = np.empty((len(parents), len(parents)))
    for child in range(len(parents)):
        estimate_gains(scorer, child, parents[child], gains[child])
    return gains
