"""A table that is read in parts gives the study that it would give in memory."""

import pickle
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import causalbayes as cb
from causalbayes.errors import DataError, FileFormatError, InputError, UnavailableError
from causalbayes.study import digest, partitions, rows

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")
TARGETS = {"a": "x1", "b": "x3"}


def table(rows=100):
    described = {"a": cb.Shift("x1"), "b": cb.Perfect("x3")}
    data = cb.datasets.simulate(4, interventions=described, rows=rows, random_seed=2).data
    random = np.random.default_rng(0)
    batch = np.sort(random.choice(["p", "q", "r"], len(data)))[::-1]
    return data.assign(batch=batch, depth=random.normal(size=len(data)))


def write(data, folder, cuts=(1, 70, 130, 299), **options):
    for k, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(data)], strict=True)):
        data.iloc[start:stop].to_parquet(folder / f"part-{k:02}.parquet", **options)
    return folder


def assert_same(streamed, held):
    assert (streamed.design, streamed.regressors) == (held.design, held.regressors)
    assert streamed.dropped_rows == held.dropped_rows
    order = [held.conditions.index(name) for name in streamed.conditions]
    assert order == sorted(order)
    np.testing.assert_allclose(streamed.statistics.scale, held.statistics.scale, rtol=1e-6)
    moments = streamed.statistics.rescaled(held.statistics.center, held.statistics.scale)
    for name in "counts", "means", "scatter":
        expected = getattr(held.statistics, name)
        np.testing.assert_allclose(getattr(moments, name), expected, rtol=1e-6, atol=1e-5)


@given(
    st.lists(st.integers(0, 300), max_size=5).map(sorted),
    st.sampled_from([(0, 1), (1e9, 1), (0, 1e160), (1e3, 1e-170)]),
)
def test_any_split_gives_the_same_statistics(tmp_path_factory, cuts, units):
    data = table()
    data["x0"] = (data["x0"] + units[0]) * units[1]
    folder = write(data, tmp_path_factory.mktemp("parts"), cuts)
    options = {"covariates": ["batch", "depth"]}
    assert_same(
        cb.Study.from_partitions(folder, "condition", TARGETS, **options),
        cb.Study(data, "condition", TARGETS, **options),
    )


@pytest.mark.parametrize("source", ["files", "row groups", "dask"])
def test_log_and_dropped_rows(tmp_path, monkeypatch, source):
    data = table().drop(columns=["batch", "depth"])
    data.iloc[:, :4] = np.exp(data.iloc[:, :4])
    data.iloc[1:70, 2] = np.nan
    options = {"transform": "log", "missing": "drop"}
    if source == "dask":
        parts = dd.from_pandas(data, npartitions=11)
    elif source == "files":
        parts = write(data, tmp_path)
    else:
        monkeypatch.setattr(partitions, "_TASK_CELLS", 50)
        monkeypatch.setattr(rows, "_BLOCK_CELLS", 40)
        data.to_parquet(parts := tmp_path / "all.parquet", row_group_size=7)
    streamed = cb.Study.from_partitions(parts, "condition", TARGETS, **options)
    assert_same(streamed, cb.Study(data, "condition", TARGETS, **options))


def test_folders_that_dask_and_pandas_write(tmp_path):
    data = table().iloc[::-1].drop(columns=["batch", "depth"])
    dd.from_pandas(data, npartitions=3).to_parquet(tmp_path / "dask", write_metadata_file=True)
    data.to_parquet(tmp_path / "hive", partition_cols=["condition"])
    assert cb.read_table(tmp_path / "dask", condition="file").shape == data.shape
    assert cb.read_table(tmp_path / "hive").shape == data.shape
    expected = cb.discover(cb.Study(data, "condition", TARGETS), model="dag").edge_probability
    for folder in "dask", "hive":
        post = cb.discover(
            cb.Study.from_partitions(tmp_path / folder, "condition", TARGETS), model="dag"
        )
        np.testing.assert_allclose(post.edge_probability, expected, atol=1e-8)


@pytest.mark.parametrize(("sampled", "tolerance"), [(10_000, 1e-8), (500, 0.05)])
def test_heavy_tails_are_judged_on_the_sample(tmp_path, monkeypatch, sampled, tolerance):
    monkeypatch.setattr(digest, "_SAMPLED_ROWS", sampled)
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.standard_t(3, (6000, 3)).cumsum(axis=1), columns=["x0", "x1", "x3"])
    data["condition"] = np.tile(["control", "a", "b"], 2000)
    data.loc[data.condition == "a", ["x1", "x3"]] += 2.0
    study = cb.Study.from_partitions(write(data, tmp_path), "condition", TARGETS)
    assert study.sample.statistics.counts.tolist() == [min(sampled, 2000)] * 3
    streamed, held = (
        cb.discover(study, model="dag"),
        cb.discover(cb.Study(data, "condition", TARGETS), model="dag"),
    )
    assert "far from Gaussian" in streamed.cautions[0]
    np.testing.assert_allclose(streamed.edge_probability, held.edge_probability, atol=tolerance)


def test_rows_past_the_exact_engines_range_are_sampled():
    study = cb.Study(np.random.default_rng(0).normal(size=(100, 3)).cumsum(axis=1))
    few = study.statistics
    study.statistics = replace(few, counts=few.counts * 10**7, scatter=few.scatter * 1e7)
    post = cb.discover(study, random_seed=1)
    assert post.method == "mcmc"
    assert post.edge_probability.sum() == pytest.approx(3)
    with pytest.raises(InputError, match='Use method="mcmc"'):
        cb.discover(study, method="exact")


def test_what_needs_the_rows_says_so(tmp_path):
    folder = write(table().drop(columns="batch"), tmp_path)
    study = pickle.loads(pickle.dumps(cb.Study.from_partitions(folder, "condition", TARGETS)))
    assert "300 rows" in repr(study)
    for needs_rows in (
        lambda: study.data,
        lambda: study.mask,
        lambda: study.transformed("log"),
        lambda: cb.gies(study),
    ):
        with pytest.raises(UnavailableError, match="holds only their statistics"):
            needs_rows()
    assert not hasattr(study, "data")
    assert study.with_interventions({"a": "x0"}).sample.controls == ("control", "b")


@pytest.mark.parametrize(
    ("change", "options", "error", "message"),
    [
        (lambda d: d.assign(x2=d.x2.mask(d.index == 75)), {}, DataError, "02.parquet.*'x2'.*row 6"),
        (lambda d: d.assign(x2=d.x0 - d.x1, x3=7), {}, DataError, "'x3' is constant.*'x2' are"),
        (lambda d: d.assign(x2="low"), {}, DataError, "x2. holds categories or text"),
        (lambda d: d.assign(x2=np.nan), {"missing": "drop"}, DataError, "x2. has no usable value"),
        (lambda d: d, {"transform": "normal_scores"}, InputError, "all rows in memory"),
        (lambda d: d, {"interventions": {"a": "x11"}}, InputError, "Did you mean 'x1'"),
        (lambda d: d, {"interventions": {"aa": "x1"}}, InputError, "Did you mean 'a'"),
    ],
)
def test_bad_tables(tmp_path, change, options, error, message):
    write(change(table().drop(columns="batch")), tmp_path)
    with pytest.raises(error, match=message):
        cb.Study.from_partitions(tmp_path, "condition", **options)


def test_a_label_for_every_row_is_refused(tmp_path):
    pd.DataFrame({"x": np.sin(range(20_000)), "id": range(20_000)}).to_parquet(
        tmp_path / "a.parquet"
    )
    with pytest.raises(InputError, match="more than 10,000 conditions"):
        cb.Study.from_partitions(tmp_path, "id")


def test_bad_sources(tmp_path):
    data = table().drop(columns="batch")
    with pytest.raises(FileFormatError, match="holds no file"):
        cb.Study.from_partitions(tmp_path)
    with pytest.raises(TypeError, match="Study itself"):
        cb.Study.from_partitions(data)
    with pytest.raises(TypeError, match=r"Dask.*from_partitions"):
        cb.Study(dd.from_pandas(data, npartitions=2))
    last = write(data, tmp_path) / "part-04.parquet"
    data.drop(columns="x1").to_parquet(last)
    with pytest.raises(FileFormatError, match=r"04\.parquet has no column 'x1'"):
        cb.Study.from_partitions(tmp_path, "condition")
    last.write_bytes(last.read_bytes()[:-20])
    with pytest.raises(FileFormatError, match=r"it cannot be read.*04\.parquet"):
        cb.Study.from_partitions(tmp_path, "condition")


def test_blocks_notice_a_table_that_has_changed(tmp_path):
    data = table()
    study = cb.Study.from_partitions(write(data, tmp_path), "condition", covariates="batch")
    for other in data.assign(condition="a"), data.assign(batch="new"):
        write(other, tmp_path)
        with pytest.raises(DataError, match="has changed"):
            list(study.blocks())


def test_a_covariate_that_changes_type_between_parts(tmp_path):
    data = table()[:100].drop(columns="condition")
    data.assign(batch=1).to_parquet(tmp_path / "part-0.parquet")
    data.assign(batch="x").to_parquet(tmp_path / "part-1.parquet")
    with pytest.raises(DataError, match=r"numbers in some parts.*types="):
        cb.Study.from_partitions(tmp_path, covariates="batch")
    study = cb.Study.from_partitions(tmp_path, covariates="batch", types={"batch": "nominal"})
    assert study.regressors == ("batch[1]", "batch[x]")


def test_folder_names_are_labels_as_they_were_written(tmp_path):
    labels = ["007", "7", "a/b=c"]
    table()[["x0", "x1"]].assign(drug=labels * 100).to_parquet(tmp_path, partition_cols=["drug"])
    assert sorted(cb.Study.from_partitions(tmp_path, "drug").conditions) == labels
