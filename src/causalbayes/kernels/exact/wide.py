"""Wide numbers: a float mantissa times two to the power of a 32-bit integer.

Scores span far more than a float can hold. Unlike logarithms, wide numbers add without a
transcendental function, so loops over them vectorise, and they rescale without rounding, which
the alternating sums of the modular prior depend on. Sums are left unnormalised.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.jit import subroutine

# The exponent of zero, and a floor for all others. Three of them add up without overflow.
FLOOR = -(2**29)
LOG_TWO = math.log(2.0)
BYTES = 12
_BIAS = 1023
_FRACTION_BITS = 52

type Exponents = NDArray[np.int32]


class Wide(NamedTuple):
    """A vector of wide numbers."""

    mantissa: Floats
    exponent: Exponents

    @classmethod
    def empty(cls, size: int) -> Self:
        """Allocate a vector without filling it."""
        return cls(np.empty(size), np.empty(size, np.int32))

    def in_units(self, exponent: Exponents) -> "Wide":
        """Return the same numbers with other exponents."""
        return Wide(np.ldexp(self.mantissa, self.exponent - exponent), exponent)

    def logs(self, index: Ints | int) -> Floats:
        """Return the natural logarithms of some entries."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.mantissa[index]) + LOG_TWO * self.exponent[index])


@subroutine
def power_of_two(exponent: int) -> float:
    """Return 2 ** exponent for an exponent below 1024; what would underflow gives zero."""
    biased = max(np.int32(exponent + _BIAS), np.int32(0))
    return np.int64(np.int64(biased) << _FRACTION_BITS).view(np.float64)


@subroutine
def normalised(mantissa: float, exponent: int) -> tuple[float, int]:
    """Return the same number with a mantissa of magnitude in [1, 2), or as (0, FLOOR)."""
    biased = int(np.float64(abs(mantissa)).view(np.int64)) >> _FRACTION_BITS
    if biased == 0:
        return 0.0, FLOOR
    return mantissa * power_of_two(_BIAS - biased), max(exponent + biased - _BIAS, FLOOR)


@subroutine
def added(left: float, left_power: int, right: float, right_power: int) -> tuple[float, int]:
    """Return the sum of two wide numbers."""
    top = max(left_power, right_power)
    return left * power_of_two(left_power - top) + right * power_of_two(right_power - top), top
