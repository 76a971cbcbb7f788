"""From files and options to a `Study`. Names may be typed in any letter case."""

from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

import h5py  # type: ignore[import-untyped]
import numpy as np
import pandas as pd

import causalbayes as cb
from causalbayes.cli.columns import column_transforms, column_types, in_order, split_pair
from causalbayes.cli.options import DataOptions
from causalbayes.common.arguments import locate
from causalbayes.errors import FileFormatError, InputError
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.study.columns import factorize
from causalbayes.study.design import holds
from causalbayes.study.frames import with_labels
from causalbayes.study.interventions import Description
from causalbayes.study.partitions import open_partitions
from causalbayes.study.reading.files import naming
from causalbayes.study.reading.labels import spelled_as
from causalbayes.study.reading.targets import (
    KINDS,
    Aim,
    describe,
    for_study,
    read_aims,
    spellings,
    split_list,
    split_names,
)
from causalbayes.study.recipe import Remaining
from causalbayes.study.screen.labels import read_labels


def load_study(
    files: list[Path], data: DataOptions, fit: GraphPosterior | None = None, *, is_new: bool = False
) -> cb.Study:
    """Read a study. What the options leave open is taken from `fit`, of these rows or of others."""
    source, known = _open(files, data, fit)
    parts = _condition_parts(data, known)
    if (parts or data.only) and not isinstance(source, pd.DataFrame):
        raise InputError("--only, and several columns in --condition, need a table in memory.")
    if parts:
        source, label = with_labels(source, parts)
    else:
        label = _condition_column(source, known, data, fit)
    if data.only:
        if label is None:
            raise InputError(
                "--only needs --condition, the column that labels each row's treatment."
            )
        codes, labels = factorize(source[label])
        wanted = split_names(data.only, spellings(map(str, labels)), "--only")
        kept = [any(holds(str(one), name) for name in wanted) for one in labels]
        source = source[np.append(kept, False)[codes]]
    factors = split_names(data.factors, known, "--factors")
    slopes = split_names(data.slopes, known, "--slopes")
    cluster = data.cluster and _column(data.cluster, known, "--cluster")
    adjusted = [*split_names(data.covariates, known, "--covariates"), *factors, *slopes]
    adjusted = list(dict.fromkeys(adjusted or (fit.covariates if fit else ())))
    size = data.size and _column(data.size, known, "--size")
    left_out = {
        label,
        *parts,
        size,
        cluster,
        *adjusted,
        *split_names(data.exclude, known, "--exclude"),
    }
    if data.columns or fit is None:
        chosen = split_names(data.columns, known, "--columns") or known
    else:
        chosen = [name for name in fit.variables if name in known or not is_new]
    variables = [name for name in chosen if name not in left_out]
    if not (isinstance(source, pd.DataFrame) or data.out_of_core or data.columns):
        genes = set(source.var_names)
        variables = [name for name in variables if name in genes]
    categorical = data.categorical or (fit is not None and isinstance(fit.score, cb.BDeu))
    named = bool(data.columns) or fit is not None  # Only then may a variable count the rows.
    types = column_types(data, known, fit)
    if isinstance(source, pd.DataFrame):
        source = source.copy(deep=False)
        for name in (name for name in types if types[name].levels):
            source[name] = in_order(source[name], types[name].levels)
    elif data.order:
        raise InputError("--order needs a table that is in memory.")
    types_of = {n: types[n].type for n in [*variables, *adjusted] if n in types}
    worded = source.select_dtypes(exclude="number") if isinstance(source, pd.DataFrame) else ()
    measured = [n for n in variables if n not in worded and types_of.get(n) in (None, "continuous")]
    options: dict[str, Any] = {
        "variables": variables if named else Remaining(variables) if data.exclude else None,
        "types": dict.fromkeys(variables if categorical else (), "nominal")
        | types_of
        | dict.fromkeys(factors, "nominal")
        | dict.fromkeys(slopes, "continuous"),
        "covariates": adjusted,
        "transform": column_transforms(data, variables, measured, fit),
        "missing": data.missing,
        "keep_rows": data.keep_rows,
    }
    if cluster is not None:
        if data.out_of_core:
            raise InputError("--cluster needs a table that is in memory. Leave out --out-of-core.")
        options["cluster"] = cluster
    is_table = isinstance(source, pd.DataFrame)
    if size and not (is_table and label):
        raise InputError("--size needs a table of counts, and --condition.")
    if label and (size or not (is_table or data.out_of_core or data.mask)):
        # A screen is summed against its controls as it is read, so its labels come first.
        labels = factorize((source if is_table else source.obs)[label])[1]
        names = _Names(tuple(map(str, labels)), tuple(variables))
        stated = _described(cast(cb.Study, names), data, fit, is_new, known) or None
        if not is_table:
            return cb.Study.from_anndata(source, label, stated, layer=data.layer, **options)
        numbers = [n for n in variables if source[n].dtype.kind in "iuf"] if named else None
        source = source[source.columns.intersection([*variables, *adjusted, label, *parts, size])]
        missing: Any = "drop" if data.missing == "drop" else "raise"
        counts: dict[str, Any] = {"size": size, "variables": numbers, "covariates": adjusted}
        return cb.Study.from_counts(source, label, stated, missing=missing, **counts)
    if is_table:
        if data.mask is not None:
            return cb.Study.from_mask(source, _read_mask(data.mask, source, label), **options)
        used = source.columns.intersection([*variables, *adjusted, label, cluster], sort=False)
        options["variables"] = variables if named else None
        study = cb.Study(source[used], label, **options)
    elif data.mask:
        raise InputError("--mask needs a table that is in memory.")
    elif data.out_of_core:
        study = cb.Study.from_partitions(source, label, **options)
    else:
        study = cb.Study.from_anndata(source, label, layer=data.layer, **options)
    described = _described(study, data, fit, is_new, known)
    return study.with_interventions(described) if described else study


class _Names(NamedTuple):
    """All that reading the targets needs of a study."""

    conditions: tuple[str, ...]
    variables: tuple[str, ...]


def _described(
    study: cb.Study, data: DataOptions, fit: GraphPosterior | None, is_new: bool, known: list[str]
) -> dict[str, Description]:
    described, fitted = _interventions(study, data, known), _declared(fit) if fit else {}
    if is_new:
        return {name: fitted[name] for name in study.conditions if name in fitted} | described
    return described or fitted


def _open(
    files: list[Path], data: DataOptions, fit: GraphPosterior | None
) -> tuple[Any, list[str]]:
    """Return a table, an AnnData object or a path to stream, and the names in it."""
    is_screen = files[0].suffix.lower() == ".h5ad"
    if (is_screen or data.out_of_core) and len(files) > 1:
        raise InputError("Give one .h5ad file, or with --out-of-core one Parquet file or folder.")
    if data.out_of_core:
        return files[0], open_partitions(files[0]).columns
    if is_screen:
        adata = _read_screen(files[0])
        return adata, list(dict.fromkeys([*adata.var_names, *adata.obs.columns]))
    if data.layer is not None:
        raise InputError("--layer applies to .h5ad files only. Leave it out.")
    lists = data.columns, data.covariates, data.factors, data.slopes
    texts = [text for given in lists for text in given or ()]
    needed = [name for text in texts for name in split_list(text)] if data.columns else None
    if needed is None and fit is not None and data.condition is not None:
        needed = [*fit.variables, *fit.covariates]
    if needed and len(split_list(data.condition or "")) > 1:
        needed = None  # Whether it is one column or several is not known yet.
    if needed:
        needed += filter(None, [data.cluster, data.size])
    table = cb.read_table(
        files,
        # A mask may name any column of the file.
        columns=dict.fromkeys(needed) if needed and data.mask is None else None,
        condition=data.condition or "condition",
        sheet=data.sheet,
        header_row=data.header_row,
        separator="\t" if data.separator in ("tab", "\\t") else data.separator,
        decimal=data.decimal,
        encoding=data.encoding,
        match_case=data.match_case,
        row_numbers=True,
    )
    return table, list(table.columns)


def _read_screen(path: Path) -> Any:
    try:
        import anndata
    except ImportError:
        raise InputError("Reading .h5ad files needs anndata: pip install anndata.") from None
    with naming(path):
        with h5py.File(path) as file:
            if not {"obs", "var"} <= set(file):
                raise FileFormatError("it is HDF5, but holds no AnnData object. Export it again.")
            has_matrix = "X" in file
        # Only X stays on disk, and AnnData cannot leave there one that is absent.
        return anndata.read_h5ad(path, backed="r" if has_matrix else None)


def _column(name: str, known: list[str], option: str) -> str:
    return known[locate(spelled_as(name, known), known, option, "column")]


def _condition_parts(data: DataOptions, known: list[str]) -> list[str]:
    """Return the columns that make the condition, if there are several."""
    parts = split_list(data.condition or "")
    is_one = len(parts) < 2 or spelled_as(data.condition or "", known) in known
    return [] if is_one else [_column(part, known, "--condition") for part in parts]


def _condition_column(
    source: Any, known: list[str], data: DataOptions, fit: GraphPosterior | None
) -> str | None:
    """Return the named column; or else the one called condition, or the one that a fit used."""
    if data.condition is not None:
        return _column(data.condition, known, "--condition")
    if fit is not None and isinstance(source, pd.DataFrame):
        for name in source.columns.difference(fit.variables):
            labels, fitted = set(map(str, source[name].dropna().unique())), {*fit.design.conditions}
            if labels >= fitted if data.only else labels == fitted:
                return str(name)
    usual = spelled_as("condition", known)
    if usual in known and data.mask is None:
        return usual
    if data.target or data.targets or data.control or (fit and _declared(fit)):
        raise InputError("Targets need --condition, the column that labels each row's treatment.")
    return None


def _read_mask(path: Path, table: pd.DataFrame, label: str | None) -> pd.DataFrame:
    if label is not None:
        raise InputError("Give either --mask or --condition.")
    mask = cb.read_table(path).replace({"True": 1, "TRUE": 1, "False": 0, "FALSE": 0})
    if len(mask) != len(table):
        raise InputError(f"--mask has {len(mask):,} rows, and the data {len(table):,}. Match them.")
    return mask.set_axis(table.index).rename(columns=lambda name: spelled_as(name, table.columns))


def _declared(fit: GraphPosterior) -> dict[str, Description]:
    declared = {} if fit.design.masked else fit.design.interventions
    return {name: items for name, items in declared.items() if items}


def _interventions(study: cb.Study, data: DataOptions, known: list[str]) -> dict[str, Description]:
    entries = [_inline_entry(text, study) for text in data.target or ()]
    if data.targets is not None:
        entries += for_study(read_aims(data.targets), study, [entry.condition for entry in entries])
    if data.mask is None and data.kind and not (entries or data.control):
        raise InputError("--kind describes targets. Give them with --target or --targets.")
    described: dict[str, Any] = describe(entries, study)
    if data.control:
        labels = study.conditions
        exact = [text for text in data.control if text in labels or not set("*?") & set(text)]
        patterns = (split_list(text) for text in data.control if text not in exact)
        controls = [*split_names(exact, labels, "--control"), *chain.from_iterable(patterns)]
        described = read_labels(labels, controls, study.variables, described, known).interventions
    assert_kind = KINDS.get(data.kind or "", str)
    return {
        condition: [assert_kind(item) if isinstance(item, str) else item for item in items]
        for condition, items in described.items()
    }


def _inline_entry(text: str, study: cb.Study) -> Aim:
    """Split CONDITION=TARGET:KIND, where the names may hold either sign."""
    form = "CONDITION=TARGET, as in u0126=mek"
    condition, targets = split_pair(text, spellings(study.conditions), "--target", form)
    if not targets.strip():
        raise InputError(f"--target {text!r} names no target. Give a variable, unknown or none.")
    named, _, kind = targets.rpartition(":")
    if named and kind.casefold() in KINDS and targets not in study.variables:
        return Aim(condition, named, kind.casefold())
    return Aim(condition, targets, "")
