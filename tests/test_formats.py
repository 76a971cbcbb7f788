"""Fits that a released version saved still open, whole. Each format has a folder of them."""

import json
from pathlib import Path

import numpy as np
import pytest

import causalbayes as cb
from causalbayes.posterior.storage import FORMAT_VERSION

pytestmark = pytest.mark.filterwarnings(
    "ignore::causalbayes.errors.ModelWarning", "ignore::causalbayes.errors.ConvergenceWarning"
)

FOLDER = Path(__file__).parent / "formats"
FITS = sorted(FOLDER.glob("v*/*.nc"))


def assert_expected(post, path):
    expected = json.loads(path.with_name("expected.json").read_text("utf-8"))[path.stem]
    effect = expected.pop("effect_of_a_on_c", None)
    for name, value in expected.items():
        np.testing.assert_allclose(getattr(post, name), value, rtol=0, atol=1e-9)
    if effect is not None:
        draws = cb.causal_effect(post, "a", "c", random_seed=1)
        assert float(draws.mean()) == pytest.approx(effect["mean"], abs=0.1 * effect["sd"])
        assert float(draws.std()) == pytest.approx(effect["sd"], rel=0.1)


@pytest.mark.parametrize("path", FITS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_fit_opens_and_can_be_saved_again(path, tmp_path):
    post = cb.load(path)
    assert_expected(post, path)
    post.save(tmp_path / "again.nc")
    again = cb.load(tmp_path / "again.nc")
    assert_expected(again, path)
    assert (repr(again), again.cautions, again.score) == (repr(post), post.cautions, post.score)


def test_every_format_has_saved_fits():
    assert {path.parent.name for path in FITS} == {f"v{k + 1}" for k in range(FORMAT_VERSION)}
