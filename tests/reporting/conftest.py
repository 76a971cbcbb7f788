import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import causalbayes as cb


@pytest.fixture(scope="session")
def marked(tmp_path_factory):
    """A report on first -> second -| third, where every name would do harm as markup."""
    first, second, third = (
        "</script><script>window.ran=1</script>",
        "\"'><b>{{7*7}}$x_",
        "__proto__",
    )
    other, covariate = "<!--<script> 蛋白\x1b", "<i>age</i>&amp;"
    drug, knockout = "<img src=x onerror=window.ran=1>", "</td></table>`${1}`"
    rng = np.random.default_rng(1)
    label = np.repeat(["none", drug, knockout], 150)
    a, b, c, d, age = rng.normal(size=(5, len(label)))
    a += 2 * (label == drug)
    b += 1.5 * a - 3 * (label == knockout)
    c += -0.8 * b + age
    data = pd.DataFrame({first: a, second: b, third: c, other: d, covariate: age, "arm": label})
    study = cb.Study(data, "arm", {drug: first, knockout: second}, covariates=[covariate])
    with warnings.catch_warnings(action="ignore"):
        post = cb.discover(study, model="dag", random_seed=7)
    path, title = tmp_path_factory.mktemp("report") / "report.html", "</title><u>Mice</u> & men"
    cb.report(post, study, path, title=title, checks=["targets", "duplicates"])
    return SimpleNamespace(**locals())
