"""A table gives one study, whichever way it arrives."""

from functools import partial

import anndata
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import causalbayes as cb
from causalbayes.study import rows

SIZE = 48
NUMBERS = ["float64", "float32", "int16", "Int64", "Float64", "double[pyarrow]"]
LABELS = {
    "words": lambda codes: pd.array(np.array(["wt", "ko", "oe"])[codes], "str"),
    "digits": lambda codes: pd.array(np.array(["1", "2", "10"])[codes], "str"),
    "integers": lambda codes: pd.array(codes * 5, "Int64"),
    "booleans": lambda codes: pd.array(codes > 0, "boolean"),
    "word categories": lambda codes: pd.Categorical.from_codes(codes, ["z", "a", "m", "unused"]),
    "integer categories": lambda codes: pd.Categorical.from_codes(codes, [1, 2, 10]),
    "ordered": lambda codes: pd.Categorical.from_codes(codes, ["low", "mid", "high"], ordered=True),
}


@st.composite
def tables(draw, *, categorical):
    """Draw a table of three variables, a covariate `batch` and a condition `drug`."""
    random = np.random.default_rng(draw(st.integers(0, 99)))

    def labels(kinds=tuple(LABELS)):
        return LABELS[draw(st.sampled_from(kinds))](random.permutation(SIZE) % 3)

    def variable():
        if categorical:
            return labels([kind for kind in LABELS if kind not in ("digits", "integers")])
        dtype, values = draw(st.sampled_from(NUMBERS)), random.integers(-400, 400, SIZE)
        return pd.array(values if "nt" in dtype else values / 8, dtype)

    columns = {"x": variable(), "y": variable(), "z": variable()}
    table = pd.DataFrame(columns | {"batch": labels(), "drug": labels()})
    for name in draw(st.sets(st.sampled_from(list(table)), max_size=2)):
        if table[name].dtype != "int16":
            table.loc[random.choice(SIZE, 3), name] = None
    index = draw(st.sampled_from([None, "unnamed", "cell"]))
    if index:
        table.index = pd.Index(random.permutation(SIZE), name=None if index == "unnamed" else index)
    return table


def in_files(table, path):
    path.mkdir()
    for part in range(12):
        table.iloc[4 * part : 4 * part + 4].to_parquet(path / f"part.{part}.parquet")


def by_arrow(table, path):
    for part in table.iloc[:20], table.iloc[20:]:
        pq.write_to_dataset(pa.Table.from_pandas(part), path)


def by_polars(table, path):
    as_polars(table).write_parquet(path, partition_by="drug")


def as_polars(table):
    """Polars has categories of strings only."""
    coded = [name for name, cells in table.items() if cells.dtype == "category"]
    renamed = {name: table[name].cat.rename_categories(str) for name in coded}
    ordered = {n: pl.Enum(c.cat.categories.tolist()) for n, c in renamed.items() if c.cat.ordered}
    return pl.from_pandas(table.assign(**renamed)).cast(ordered)


WRITERS = {
    "file": lambda table, path: table.to_parquet(path, row_group_size=7),
    "files": in_files,
    "arrow folder": by_arrow,
    "hive folder": lambda table, path: table.to_parquet(path, partition_cols=["drug"]),
    "polars folder": by_polars,
}
STORES = {"dense": np.asarray, "csr": sparse.csr_matrix, "csc": sparse.csc_matrix}
OPENERS = {
    "backed": partial(anndata.read_h5ad, backed="r"),
    "backed view": lambda path: anndata.read_h5ad(path, backed="r")[::-1],
    "lazy": anndata.experimental.read_lazy,
    "held": anndata.read_h5ad,
}


def from_csv(table, path, options):
    """A text file holds no types, so levels that look like numbers have to be stated."""
    table.to_csv(path := path.with_suffix(".csv"), index=False)
    stated = [n for n in ["x", "y", "z", "batch"] if table[n].dtype in ("category", "str")]
    read = cb.read_table(path)
    read["drug"] = read["drug"].convert_dtypes()  # As in pandas, 1 beside a gap is read as 1.0.
    return cb.Study(read, **options, types=dict.fromkeys(stated, "nominal"))


def from_read_table(write, table, path, options):
    write(table, path)
    return cb.Study(cb.read_table(path), **options)


def from_partitions(write, table, path, options):
    write(table, path)
    return cb.Study.from_partitions(path, **options)


def from_anndata(store, open_file, table, path, options):
    table = table.set_axis(table.index.astype(str))
    matrix = store(table[["z", "x", "y"]].to_numpy(dtype=float, na_value=np.nan))
    adata = anndata.AnnData(matrix, table[["batch", "drug"]], pd.DataFrame(index=["z", "x", "y"]))
    adata.write_h5ad(path := path.with_suffix(".h5ad"))
    return cb.Study.from_anndata(open_file(path), **options, variables=["x", "y", "z"])


IN_MEMORY = {
    "arrow": lambda table, _, options: cb.Study(pa.Table.from_pandas(table), **options),
    "polars": lambda table, _, options: cb.Study(as_polars(table), **options),
    "read_table, csv": from_csv,
} | {f"read_table, {name}": partial(from_read_table, write) for name, write in WRITERS.items()}
MEASUREMENTS_ONLY = (
    {f"partitions, {name}": partial(from_partitions, write) for name, write in WRITERS.items()}
    | {"dask": lambda t, _, o: cb.Study.from_partitions(dd.from_pandas(t, npartitions=5), **o)}
    | {
        f"anndata, {form}, {access}": partial(from_anndata, store, open_file)
        for form, store in STORES.items()
        for access, open_file in OPENERS.items()
    }
)


def spelled_out(study):
    """Write every row with its labels, in a fixed order of rows and columns."""
    blocks, names = list(study.blocks()), [*study.variables, *study.regressors]
    frame = pd.DataFrame(np.vstack([block.joined for block in blocks]), columns=names)
    for name, levels in (study.levels or {}).items():
        frame[name] = np.array(levels)[frame[name].astype(int)]
    frame["drug"] = np.array(study.conditions)[np.concatenate([block.codes for block in blocks])]
    return frame.sort_index(axis=1).sort_values(sorted(frame), ignore_index=True)


@pytest.mark.parametrize("route", IN_MEMORY | MEASUREMENTS_ONLY)
@settings(max_examples=8)
@given(data=st.data())
def test_every_route_gives_the_study_of_the_frame(tmp_path_factory, route, data):
    table = data.draw(tables(categorical=route in IN_MEMORY and data.draw(st.booleans())))
    options = {"condition": "drug", "covariates": "batch", "missing": "drop"}
    path = tmp_path_factory.mktemp("table") / "table.parquet"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows, "_BLOCK_CELLS", 55)
        study = (IN_MEMORY | MEASUREMENTS_ONLY)[route](table, path, options)
        expected = cb.Study(table, **options)
        pd.testing.assert_frame_equal(spelled_out(study), spelled_out(expected), check_exact=True)
    assert study.variables == ("x", "y", "z")
    assert study.missing_cells == expected.missing_cells
    assert study.fingerprint.difference(expected.fingerprint, tolerance=1e-9) is None
    for name, (kind, levels) in expected.columns.items():
        if kind == "ordinal" and "csv" not in route:
            assert study.columns[name] == (kind, levels)
