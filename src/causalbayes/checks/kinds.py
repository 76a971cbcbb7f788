"""Whether each declared kind of intervention fits."""

from dataclasses import replace

import numpy as np
import pandas as pd

from causalbayes.checks.audit import Audit, passed, skipped
from causalbayes.checks.cautions import contradictions
from causalbayes.common.display import counted
from causalbayes.common.findings import Finding


def check_kinds(audit: Audit, rng: np.random.Generator) -> Finding:
    """Warn of assertions that fit much worse than letting the data decide."""
    if not audit.verdicts:
        return skipped("No kind of intervention was declared, so the data decided each.")
    table = pd.DataFrame(audit.verdicts)
    if wrong := next(contradictions(audit.verdicts, audit.study.design), None):
        return replace(wrong, table=table)
    found = f"The data accept what was declared ({counted(len(table), 'assertion')})."
    return passed(found, table=table)
