"""Categories that are coded as numbers."""

import numpy as np
import pandas as pd
import pytest

import causalbayes as cb
from causalbayes.errors import ModelWarning


@pytest.mark.parametrize("seed", range(3))
def test_codes_hide_no_dependence_and_gies_names_them(seed):
    rng = np.random.default_rng(seed)
    strain = rng.integers(3, size=500)
    table = pd.DataFrame({"strain": strain, "grows": 1 * ((strain == 1) ^ (rng.random(500) < 0.1))})
    with pytest.warns(ModelWarning) as caught:
        cb.gies(table)
    assert "coded_levels" in [warning.message.code for warning in caught]
    for read in table, table.astype("category"):
        assert cb.discover(read).edge_probability.sum() > 0.95


@pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")
def test_one_measured_column_is_enough_to_spare_the_caution():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.integers(3, size=500), "size": rng.normal(size=500)})
    assert "coded_levels" not in [found.code for found in cb.gies(table).findings]
