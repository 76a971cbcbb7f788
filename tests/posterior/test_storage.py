import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import causalbayes as cb
from causalbayes.errors import FileFormatError, InputError

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")

NAMES = ["p44/42", "=1+1", 'a"b <b>', "größe"]
METHODS = {"exact": "exact", "mcmc": cb.MCMC(chains=2, tolerance=0.05)}


def treated():
    done = {"ko/1": cb.Perfect(NAMES[0]), "drug": NAMES[1], "block": cb.Activity(NAMES[2])}
    sim = cb.datasets.simulate(NAMES, rows=40, interventions=done, random_seed=1)
    data = sim.data.assign(depth=np.random.default_rng(0).normal(size=len(sim.data)))
    return cb.Study(data, "condition", done, covariates="depth", transform="normal_scores")


def masked():
    sim = cb.datasets.simulate(NAMES, rows=40, interventions=2, random_seed=1)
    return cb.Study.from_mask(sim.data[NAMES], sim.mask)


def categorical():
    return (cb.datasets.simulate(NAMES, random_seed=1).data[NAMES] > 0).astype("category")


def table():
    return cb.ScoreTable({a: {(): 0.0} | {(b,): 1.0 for b in NAMES if b != a} for a in NAMES})


SOURCES = {
    "treated": treated,
    "masked": masked,
    "categorical": categorical,
    "table": table,
    "no edges": lambda: cb.ScoreTable({name: {(): 0.0} for name in NAMES}),
}


@pytest.fixture(scope="module", params=METHODS)
def saved(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    post = cb.discover(treated(), method=METHODS[request.param], random_seed=1)
    post.save(path)
    return post, path.read_bytes()


def assert_same(loaded, post):
    assert (loaded.method, loaded.score, loaded.cautions) == (
        post.method,
        post.score,
        post.cautions,
    )
    assert loaded.design.interventions == post.design.interventions
    assert repr(loaded) == repr(post)
    assert loaded.best_dag() == post.best_dag()
    pd.testing.assert_frame_equal(loaded.edges(0), post.edges(0))
    assert loaded.sample_graphs(20, random_seed=1).equals(post.sample_graphs(20, random_seed=1))
    if post.bound is not None:
        assert loaded.mechanism_states.equals(post.mechanism_states)
    if isinstance(post.score, cb.BGe):
        assert loaded.bound.to_dataset().identical(post.bound.to_dataset())
    if post.method == "exact":
        assert loaded.log_evidence == post.log_evidence
    else:
        assert loaded.graphs.options == post.graphs.options


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("source", SOURCES)
def test_round_trip(source, method, tmp_path):
    knowledge = cb.Knowledge(forbidden=[NAMES[:2]], beliefs={tuple(NAMES[2:]): 0.8})
    post = cb.discover(
        SOURCES[source](), knowledge=knowledge, method=METHODS[method], random_seed=1
    )
    post.save(tmp_path / "fit.nc")
    loaded = cb.load(tmp_path / "fit.nc")
    assert_same(loaded, post)
    loaded.save(tmp_path / "fit.nc")
    assert_same(cb.load(tmp_path / "fit.nc"), post)


def test_a_loaded_fit_gives_the_same_effects(saved, tmp_path):
    post, content = saved
    (tmp_path / "fit.nc").write_bytes(content)
    first, second = (
        cb.causal_effect(fit, draws=20, random_seed=1)
        for fit in (post, cb.load(tmp_path / "fit.nc"))
    )
    assert first.equals(second)


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_file_whole(saved, failure, tmp_path, monkeypatch):
    post, content = saved
    (tmp_path / "fit.nc").write_bytes(content)

    def fail(content):
        raise failure

    monkeypatch.setattr("causalbayes.posterior.container._seal", fail)
    with pytest.raises(type(failure)):
        post.save(tmp_path / "fit.nc")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("fit.nc", content)]


def test_a_bad_path_is_named(saved, tmp_path):
    with pytest.raises(InputError, match="folder does not exist"):
        saved[0].save(tmp_path / "missing" / "fit.nc")
    with pytest.raises(FileNotFoundError):
        cb.load(tmp_path / "missing.nc")


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.9, 0.9999])
def test_a_truncated_file_is_refused(saved, share, tmp_path):
    (tmp_path / "fit.nc").write_bytes(saved[1][: int(share * len(saved[1]))])
    with pytest.raises(FileFormatError, match=r"fit\.nc"):
        cb.load(tmp_path / "fit.nc")


def test_a_changed_byte_is_always_noticed(saved, tmp_path):
    rng, content = np.random.default_rng(0), saved[1]
    for place in rng.integers(len(content), size=200):
        damaged = bytearray(content)
        damaged[place] ^= int(rng.integers(1, 256))
        (tmp_path / "fit.nc").write_bytes(damaged)
        with pytest.raises(FileFormatError, match=r"fit\.nc"):
            cb.load(tmp_path / "fit.nc")


def test_other_files_are_refused(tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    xr.Dataset({"a": ("x", [1.0])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    for path in tmp_path.iterdir():
        with pytest.raises(FileFormatError, match=r"not written by GraphPosterior\.save"):
            cb.load(path)


def test_a_newer_file_asks_for_an_upgrade(saved, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("causalbayes.posterior.storage.FORMAT_VERSION", 99)
        saved[0].save(tmp_path / "fit.nc")
    with pytest.raises(FileFormatError, match=r"version 99.*Upgrade"):
        cb.load(tmp_path / "fit.nc")


@pytest.mark.parametrize("method", METHODS)
def test_no_rows_are_stored(method, tmp_path):
    rows = 1237
    study = cb.datasets.simulate(3, rows=rows, interventions=1, random_seed=1).study()
    cb.discover(study, method=METHODS[method], random_seed=1).save(tmp_path / "fit.nc")
    arrays = []
    with h5py.File(tmp_path / "fit.nc") as file:
        file.visititems(lambda _, item: arrays.append(item[()]) if hasattr(item, "shape") else None)
    assert not {rows, 2 * rows} & {length for array in arrays for length in array.shape}
    numbers = np.concatenate([array.ravel() for array in arrays])
    assert not np.isin(study.data.to_numpy(), numbers).any()


def test_the_file_opens_with_xarray_alone(saved, tmp_path):
    (tmp_path / "fit.nc").write_bytes(saved[1])
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as tree:
        assert tree.attrs == {"format": "causalbayes posterior", "format_version": 2}
        np.testing.assert_array_equal(tree["graphs/edge_probability"], saved[0].edge_probability)
