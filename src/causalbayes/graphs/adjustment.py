"""Which sets of variables remove confounding, in many graphs at once.

A set is valid if it holds nothing that follows from a causal path, and blocks every other path (the
adjustment criterion; Shpitser, VanderWeele and Robins 2010). Blocking is d-separation, which holds
in linear models with loops too (Spirtes 1995). It is tested in the moral graph of the ancestors.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, hstack

from causalbayes.common.arrays import Bools
from causalbayes.graphs.draws import GraphDraws, reach


class Adjustment:
    """The total effect of one variable on another. Sets are marks by (draw, variable).

    Attributes
    ----------
    parents, optimal, ancestors
        Three sets that are often valid: the cause's parents; the other parents of the variables on
        causal paths, which give the most precise estimate (Henckel, Perkovic and Maathuis 2022);
        and all permitted ancestors, which are valid if any set is.
    """

    def __init__(self, graphs: GraphDraws, cause: int, effect: int) -> None:
        self._shape, start, end = graphs.chosen.shape, np.array([cause]), np.array([effect])
        self._cause, self._effect = (
            self._flat(np.arange(self._shape[1]) == n) for n in (start, end)
        )
        onward = (graphs.descendants(start) & graphs.ancestors(end, start)).ravel() & ~self._cause
        links, ends = graphs.links(), self._cause | self._effect
        self._forbidden = reach(graphs.links(start), onward) | ends
        first_steps = diags_array(onward * 1.0) @ links @ diags_array(self._cause * 1.0)
        self._links = csr_array(links - first_steps)
        draw, hidden, child = np.nonzero(graphs.hidden)
        cells = draw * self._shape[1] + child, draw * graphs.hidden.shape[1] + hidden
        shape = len(ends), len(graphs) * graphs.hidden.shape[1]
        shared = csr_array((np.ones(len(draw)), cells), shape)
        self._families = hstack([self._links + eye_array(len(ends)), shared], format="csr")
        rivals = links.T @ self._cause > 0, links.T @ onward > 0, reach(links.T, ends)
        self.parents, self.optimal, self.ancestors = (
            (marks & ~self._forbidden).reshape(self._shape) for marks in rivals
        )

    def is_valid(self, members: Bools) -> Bools:
        """Mark the draws in which a set is valid. It may be one set for all, by variable."""
        given = self._flat(members)
        ancestral = reach(self._links.T, given | self._cause | self._effect)
        hidden = np.zeros(self._families.shape[1] - len(given), dtype=bool)
        free = diags_array(np.append(~given, ~hidden) * 1.0)
        families = diags_array(ancestral * 1.0) @ self._families @ free
        joined = reach(families.T @ families, np.append(self._cause, hidden))[: len(given)]
        faults = joined & self._effect | given & self._forbidden
        return np.asarray(~faults.reshape(self._shape).any(axis=1))

    def _flat(self, marks: Bools) -> Bools:
        return np.broadcast_to(marks, self._shape).ravel()
