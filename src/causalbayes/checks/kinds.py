"""Whether each declared kind of intervention fits."""

import numpy as np
import pandas as pd

from causalbayes.checks.audit import Audit, Finding, some
from causalbayes.checks.cautions import refutations
from causalbayes.common.display import counted


def check_kinds(audit: Audit, rng: np.random.Generator) -> Finding:
    """Warn of assertions that fit much worse than letting the data decide."""
    if not audit.verdicts:
        return Finding("skipped", "No kind of intervention was declared, so the data decided each.")
    table = pd.DataFrame(audit.verdicts)
    if not (wrong := refutations(audit.verdicts)):
        found = f"The data accept what was declared ({counted(len(table), 'assertion')})."
        return Finding("ok", found, table=table)
    remedy = "Label the conditions in a Study" if audit.study.design.masked else "Drop the kind"
    return Finding(
        "warning",
        f"The data contradict {some(wrong, '; ')}.",
        f"{remedy} and give the bare target name: a wrong kind reverses arrows with certainty.",
        table,
    )
