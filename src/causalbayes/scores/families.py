"""Listed parent sets with their weights: what the exact engine sums over."""

from dataclasses import dataclass

from causalbayes.common.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Families:
    """Each variable's candidate parent sets. A set that is not listed has weight zero.

    Attributes
    ----------
    masks
        For each variable, distinct parent sets; bit k is set when variable k is a parent.
    log_weights
        For each variable, the finite log of score times prior weight of each of its sets.
    """

    masks: tuple[Ints, ...]
    log_weights: tuple[Floats, ...]
