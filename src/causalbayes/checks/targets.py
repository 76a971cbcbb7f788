"""Whether each treatment moved its target."""

import numpy as np

from causalbayes.checks.audit import Audit, passed, skipped
from causalbayes.common.display import counted, some
from causalbayes.common.findings import Finding

_FEWEST_ROWS = 5  # With fewer, a real change often looks like none.
_NOTABLE = 0.5  # In the controls' standard deviations.


def check_targets(audit: Audit, rng: np.random.Generator) -> Finding:
    """Warn of targets whose equation is most likely the controls', whatever was declared."""
    table, design, levels = audit.targets, audit.posterior.design, audit.posterior.fit.levels
    if table.empty:
        return skipped("No treatment names a variable that it should move.")
    if levels is not None:
        if not design.masked:  # A mask's targets are judged on all their set cells together.
            counts = dict(zip(audit.study.conditions, audit.study.counts, strict=True))
            table = table[table["condition"].map(counts) >= _FEWEST_ROWS]
            if table.empty:
                return skipped(f"No treatment has the {_FEWEST_ROWS} rows that it takes.")
        moves = (levels.by_condition - levels.mean) / levels.sd
        rows = [design.conditions.index(name) for name in table["condition"]]
        table = table.assign(move=moves[rows, [design.variables.index(t) for t in table["target"]]])
    idle = table[table["state"] == "unchanged"]
    if idle.empty:
        found = f"Every treatment changed its target ({counted(len(table), 'target')})."
        return passed(found, table=table)
    if design.masked:
        named = some(idle["target"].unique())
    else:
        named = some(
            f"{row['target']} in {row['condition']!r}{_explained(row.get('move', 0.0))}"
            for row in idle.to_dict("records")
        )
    return Finding(
        "idle_target",
        f"The data show no change in {len(idle)} of {counted(len(table), 'target')}: {named}.",
        "Check the labels and the reagent; such a treatment cannot orient its target's edges. If "
        "it blocks what the target does and not its level, declare it with Activity.",
        table=table,
    )


def _explained(move: float) -> str:
    if abs(move) < _NOTABLE:
        return ""
    return f" (the fit puts its move of {move:+.1f} sd down to its causes or to offsets)"
