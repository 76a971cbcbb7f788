"""A hash of whole numbers; sums of it identify sets."""

import numpy as np

from causalbayes.kernels.jit import subroutine


@subroutine
def scramble(number: int) -> int:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ bits >> np.uint64(31))  # type: ignore[return-value]
