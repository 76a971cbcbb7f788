"""However a table was saved, it reads as the clean file does, or the error names the cause."""

import contextlib
import csv
import gzip
import io
import itertools
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import causalbayes as cb
from causalbayes.errors import FileFormatError, FileWarning, InputError, TooLargeError

SAMPLE = cb.datasets.sachs().raw.iloc[::60].reset_index(drop=True)
NUMBERS = SAMPLE.drop(columns="condition")
CLEAN = SAMPLE.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()
EUROPEAN = SAMPLE.to_csv(index=False, sep=";", decimal=",")
NUMBERED = SAMPLE.set_axis(np.arange(len(SAMPLE)) + 1)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, name="table.csv", **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return cb.read_table(folder / name, **options)

    return read


def joined(*lines):
    return "\n".join(lines) + "\n"


def grouped(point, thousands):
    marks = str.maketrans({".": point, ",": thousands})
    return SAMPLE.to_csv(index=False, sep=";", float_format=lambda x: f"{x:,.2f}".translate(marks))


def savetxt(numbers=NUMBERS, **options):
    np.savetxt(file := io.StringIO(), numbers, **options)
    return file.getvalue()


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "single spaces": CLEAN.replace(",", " "),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": SAMPLE.to_csv(index=False, decimal=","),
    "thousands commas": grouped(".", ","),
    "thousands points": grouped(",", "."),
    "thousands spaces": grouped(",", "\u202f"),
    "exponents": SAMPLE.to_csv(index=False, float_format="%.6E"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16-le with no mark": CLEAN.encode("utf-16-le"),
    "utf-16-be with no mark": CLEAN.encode("utf-16-be"),
    "aligned": SAMPLE.to_string(index=False),
    "aligned with an index": SAMPLE.to_string(),
    "aligned left": joined(
        *("".join(map("{:<22}".format, row)) for row in csv.reader([HEADER, *LINES]))
    ),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Sachs, 2005\n\n" + CLEAN,
    "title as wide as the table": "a," * 11 + "b\n\n" + CLEAN,
    "padded title": "Sachs" + ";" * 11 + "\n" + ";" * 11 + "\n" + EUROPEAN,
    "export details": "Exported,2024-01-01\nCells,125\n" + CLEAN,
    "group names": "MAPK,,lipids,,,kinases,,,,,,\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "comments": joined("# run 3", HEADER, *LINES[:5], "# refilled", *LINES[5:]),
    "numpy header": "# " + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "blank rows": joined("", HEADER, "", *LINES[:5], "  ", "," * 11, *LINES[5:], "", ""),
    "repeated header": joined(HEADER, *LINES[:50], HEADER, *LINES[50:]),
    "pandas index": SAMPLE.to_csv(),
    "index saved twice": SAMPLE.reset_index(names="Unnamed: 0").to_csv(),
    "index that restarts": SAMPLE.set_axis(np.arange(len(SAMPLE)) % 10).to_csv(),
    "R's write.csv": NUMBERED.rename(index=str).to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "R's write.table": NUMBERED.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "all quoted": SAMPLE.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces": CLEAN.replace(",", " , "),
    "spaces and quotes": SAMPLE.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": joined(HEADER, *(f"{line}," for line in LINES)),
    "empty first column": joined(*(f",{line}" for line in [HEADER, *LINES])),
    "stray spaces in labels": CLEAN.replace(",pma", ",\u00a0pma ", 3),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.filterwarnings("error::causalbayes.errors.FileWarning")
def test_text_files_read_as_the_clean_one(read, form):
    assert_frame_equal(read(SAVED[form]), SAMPLE, check_exact=True)


@pytest.mark.parametrize("flaw", ["", "," * 11, "# refilled", "# refilled" + "," * 11, HEADER])
def test_rows_keep_their_numbers_across_the_blocks_that_arrow_reads(read, monkeypatch, flaw):
    monkeypatch.setattr("causalbayes.study.reading.cells._BLOCK", 1000)
    table = read(joined("Title", "", HEADER, *LINES[:90], flaw, *LINES[90:]), row_numbers=True)
    assert_frame_equal(table, SAMPLE.set_axis(np.r_[4:94, 95:130]), check_exact=True)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(read, encoding):
    text = joined(HEADER, *LINES * 150, LINES[0] + "é")
    assert read(text.encode(encoding)).condition.iloc[-1] == "cd3_cd28é"


@pytest.mark.parametrize("comma", [" , ", " ,", ", "])
@pytest.mark.parametrize("margin", ["", " "])
def test_padded_quotes_are_never_split_at_the_spaces(read, comma, margin):
    lines = SAMPLE.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", comma).splitlines()
    text = joined(*(margin + line for line in lines))
    assert_frame_equal(read(text, separator=","), SAMPLE)
    try:
        table = read(text)
    except FileFormatError as error:
        table = read(text, separator=",") if "separator=" in str(error) else None
    assert_frame_equal(table, SAMPLE)


@pytest.mark.parametrize("width", [1, 2, 11])
@pytest.mark.parametrize("gaps", [False, True])
def test_numbers_aligned_by_spaces(read, width, gaps):
    numbers = NUMBERS.mask(gaps & (NUMBERS > 300)).iloc[:, :width].round(2) - 50.25
    header = " ".join(numbers)
    saved = savetxt(numbers, header=header), savetxt(numbers, header=header, fmt="%12.4f")
    for text in numbers.to_string(), numbers.to_string(index=False), *saved:
        assert_frame_equal(read(text), numbers)


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE.to_csv(index_label="index"),
        SAMPLE.rename(index="cell{}".format).to_csv(),
        SAMPLE.set_axis(np.arange(len(SAMPLE)) * 7 % 490).to_csv(),
    ],
    ids=["named", "words", "filtered and joined"],
)
def test_row_labels_that_might_be_data_go_with_a_warning(read, text):
    with pytest.warns(FileWarning, match="labels of the rows"):
        assert_frame_equal(read(text), SAMPLE)


def test_a_first_column_of_data_stays(read):
    assert read(NUMBERED.to_csv(index_label="X")).X.tolist() == NUMBERED.index.tolist()
    counts = np.random.default_rng(0).poisson(5, len(SAMPLE))
    assert read(SAMPLE.set_axis(counts).to_csv())["column 1"].tolist() == counts.tolist()
    assert "id" in read(NUMBERED.to_csv(index_label="id"), condition="id")


@pytest.mark.parametrize(
    "labels", [("1.1", "1.10"), ("01", "1"), ("1E01", "1E1"), ("1" * 20, "1" * 19 + "2")]
)
def test_labels_that_are_equal_as_numbers_stay_apart(read, tmp_path, labels):
    table = SAMPLE.assign(clone=np.resize(labels, len(SAMPLE)))
    for label, rows in table.groupby("clone"):
        rows.to_csv(tmp_path / f"{label}.csv", index=False)
    with pytest.warns(FileWarning, match="would merge as numbers"):
        assert_frame_equal(read(table.to_csv(index=False)), table)
    with pytest.warns(FileWarning, match="would merge as numbers"):
        assert set(cb.read_table(tmp_path).clone) == set(labels)


def test_whole_labels_stay_whole_beside_a_blank(read):
    table = read(SAMPLE.assign(condition=np.resize(["1", "2", ""], len(SAMPLE))).to_csv())
    assert cb.Study(table, "condition", missing="drop").conditions == ("1", "2")


def test_a_column_of_numbers_in_one_file_and_of_labels_in_another(tmp_path):
    (tmp_path / "a.csv").write_text("x,plate\n0.5,1\n1.5,NA\n2.7,2\n")
    (tmp_path / "b.csv").write_text("x,plate\n0.2,1\n1.1,2b\n")
    assert cb.read_table(tmp_path).plate.fillna("?").tolist() == ["1", "?", "2", "1", "2b"]


def test_measurements_may_be_spelled_in_two_ways(read):
    assert read("a,b\n1.1,0.0\n1.10,-0.0\n2.5,0.0\n3,-0.0\n").dtypes.tolist() == [float, float]


def summarised(rows, *statistics, label="{}"):
    summary = rows.select_dtypes("number").agg(list(statistics)).round(2)
    return pd.concat([rows, summary.assign(condition=list(map(label.format, statistics)))])


GROUPS = [rows for _, rows in SAMPLE.groupby("condition")]
SUMMARISED = {
    "mean and sd": summarised(SAMPLE, "mean", "std"),
    "sd alone": summarised(SAMPLE, "std", label="Streuung"),
    "median with no label": summarised(SAMPLE, "median", label=""),
    "mean after others": summarised(SAMPLE, "count", "min", "max", "mean"),
    "above the rows": summarised(SAMPLE, "mean").iloc[::-1],
    "below each group": pd.concat(summarised(rows, "mean", "std") for rows in GROUPS),
    "with the group's label": pd.concat(
        summarised(rows, "mean", label=rows.condition.iloc[0]) for rows in GROUPS
    ),
    "groups' means at the foot": pd.concat(
        [SAMPLE, *(summarised(rows, "mean").tail(1) for rows in GROUPS)]
    ),
}


@pytest.mark.parametrize("columns", [None, ["raf", "mek", "erk"]])
@pytest.mark.parametrize("form", SUMMARISED)
def test_summary_rows_are_known_by_their_values(read, form, columns):
    text = SUMMARISED[form].rename(columns={"condition": "sample"}).to_csv(index=False)
    with pytest.raises(FileFormatError, match="is a summary"):
        read(text, columns=columns)


def test_a_match_that_may_be_chance_is_read_with_a_warning(read):
    rows = pd.DataFrame(np.random.default_rng(0).normal(10, 2, (30, 2)), columns=["a", "b"])
    table = summarised(rows.assign(condition="control"), "mean").round(1)
    with pytest.warns(FileWarning, match="Row 32 may be a summary"):
        assert len(read(table.to_csv(index=False))) == 31


def test_a_condition_may_be_named_like_a_summary(read):
    table = SAMPLE.assign(condition=[*SAMPLE.condition[:-2], "sd", "Total"])
    assert_frame_equal(read(table.to_csv(index=False)), table)


@pytest.mark.parametrize("seed", range(10))
def test_observations_are_not_taken_for_summaries(read, seed):
    rng = np.random.default_rng(seed)
    shape = (rng.choice([8, 40, 300]), rng.choice([2, 3, 30]))
    shared = rng.normal(size=(shape[0], 1))
    for values in (
        rng.integers(2, size=shape),
        (3 + shared + 0.3 * rng.normal(size=shape)).round(),
        rng.poisson(300, shape) * (shared > 0.5),
        (shared + 0.1 * rng.normal(size=shape)).round(1),
        (shared + 0.01 * rng.normal(size=shape)).round(2),
        np.where(rng.random(shape) < 0.2, np.nan, rng.normal(size=shape).round(2)),
    ):
        labels = np.sort(rng.choice(list("abcde"), shape[0]))
        table = pd.DataFrame(values).add_prefix("x").assign(condition=labels)
        assert len(read(table.to_csv(index=False))) == len(table)


@pytest.mark.filterwarnings("error::causalbayes.errors.FileWarning")
def test_the_centre_point_of_a_factorial_design_is_an_observation(read):
    coded = np.array([*itertools.product([-1, 1], repeat=3), (0, 0, 0)])
    table = pd.DataFrame(coded * [25, 10, 5] + [150, 30, 20], columns=["heat", "time", "speed"])
    table["yield"] = 50 + coded @ [9.3, -4.1, 2.2]
    table["point"] = np.where(coded.any(axis=1), "corner", "centre")
    assert_frame_equal(read(table.round(1).to_csv(index=False)), table)


def test_a_saved_correlation_matrix_is_not_fitted_as_rows(read, tmp_path):
    matrix = SAMPLE.corr(numeric_only=True)
    matrix.to_parquet(tmp_path / "matrix.parquet")
    for table in (
        cb.read_table(tmp_path / "matrix.parquet"),
        read(matrix.to_csv(), row_numbers=True),
        read(matrix.to_csv(index_label="protein")),
    ):
        with pytest.raises(InputError, match="square and symmetric"):
            cb.Study(table)


def test_an_empty_worksheet(tmp_path):
    pd.DataFrame().to_excel(tmp_path / "a.xlsx")
    with pytest.raises(FileFormatError, match="is empty"):
        cb.read_table(tmp_path / "a.xlsx")


def test_a_label_merged_down_its_rows(tmp_path):
    table = pd.concat(GROUPS, ignore_index=True)
    table.set_index(["condition", "raf"]).to_excel(tmp_path / "a.xlsx", merge_cells=True)
    assert_frame_equal(cb.read_table(tmp_path / "a.xlsx")[table.columns], table)


@pytest.mark.parametrize(
    "text",
    [
        "condition,target,kind\npma,pkc,Shift\nb2camp,raf+mek,\ncd3_cd28,,\n",
        "Run;May;\n\nTreatment;Targets;Kind\n\nPMA;PKC;shift\nb2camp;raf, mek;\ncd3_cd28;NA;NA\n",
    ],
)
def test_a_table_of_targets(tmp_path, text):
    (tmp_path / "targets.csv").write_text(text)
    found = cb.read_targets(tmp_path / "targets.csv", cb.Study(SAMPLE, "condition"))
    assert found == {"pma": [cb.Shift("pkc")], "b2camp": ["raf", "mek"], "cd3_cd28": []}


def test_a_second_column_of_targets_is_not_lost_in_silence(tmp_path):
    path, study = tmp_path / "targets.csv", cb.Study(SAMPLE, "condition")
    path.write_text("condition,target,\npma,pkc,\nb2camp,raf,mek\n")
    with pytest.warns(FileWarning, match="no name is left out"):
        cb.read_targets(path, study)
    path.write_text("condition,target,Target 2\npma,pkc,\nb2camp,raf,mek\n")
    with pytest.raises(FileFormatError, match="'Target 2' too"):
        cb.read_targets(path, study)


@pytest.mark.parametrize("names", ["cause;effect", "From;To", "source;target"])
def test_tables_of_knowledge(tmp_path, names):
    edges, tiers, variables = tmp_path / "edges.csv", tmp_path / "tiers.csv", ["a", "b", "c"]
    edges.write_text(f"{names};status\nA;b;Required\nb;c;0,9\n")
    tiers.write_text("Variable,Tier,No edges within\nc,10,yes\na,2,\nb,2,0\n")
    assert cb.read_knowledge([edges, tiers], variables) == cb.Knowledge(
        tiers=[["a", "b"], cb.Tier(["c"], edges_within=False)],
        required=[("a", "b")],
        beliefs={("b", "c"): 0.9},
    )
    edges.write_text(f"{names}\na;b\n")
    found = cb.read_knowledge(edges, variables, status="forbidden")
    assert found == cb.Knowledge(forbidden=[("a", "b")])
    with pytest.raises(FileFormatError, match="required, forbidden or allowed"):
        cb.read_knowledge(edges, variables)
    with pytest.raises(InputError, match="row 2: there is no variable 'b'"):
        cb.read_knowledge(edges, ["a", "c"], status="allowed")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.xlsx", lambda path: SAMPLE.to_excel(path, index=False)),
        ("a.xlsx", lambda path: SAMPLE.to_excel(path, startrow=3, startcol=2)),
        ("a.xlsx", lambda path: SAMPLE.astype(str).to_excel(path, index=False)),
        ("a.parquet", SAMPLE.to_parquet),
        ("a.PQ", SAMPLE.rename(index="cell{}".format).to_parquet),
        ("a.csv.gz", lambda path: path.write_bytes(gzip.compress(EUROPEAN.encode()))),
    ],
)
def test_other_formats(tmp_path, name, write):
    write(tmp_path / name)
    assert_frame_equal(cb.read_table(tmp_path / name), SAMPLE, check_exact=True)


@pytest.mark.parametrize("typed", ["PMA", "pma.", "\uff50\uff4d\uff41"])
def test_spellings_are_merged_with_a_warning(read, typed):
    text = CLEAN.replace(",pma", f",{typed}", 2)
    with pytest.warns(FileWarning, match=f"pma = {typed}"):
        assert_frame_equal(read(text), SAMPLE)
    assert (read(text, match_case=True).condition == typed).sum() == 2


def test_a_remark_is_not_the_header_of_labels(read):
    assert read("# soil, wet\nrain,grass\nyes,wet\nno,dry\nno,wet\n").shape == (3, 2)


def test_tiny_values_are_not_totals(read):
    assert len(read(joined("a,b", *(f"{k}e-12,{k}e-11" for k in range(1, 9))))) == 8


def test_labels_keep_their_meaning(read):
    table = read("gene,drug,dose\nAA,None,0x10\nAa,none of it,0x11\naa,NA,0x12\n")
    assert table.gene.tolist() == ["AA", "Aa", "aa"]
    assert table.drug.fillna("?").tolist() == ["None", "none of it", "?"]
    assert table.dose.tolist() == ["0x10", "0x11", "0x12"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Größe", "IL-6 (µg/ml)", "température °C"])
def test_names_in_the_usual_encodings(read, name, encoding):
    assert read(CLEAN.replace("raf", name).encode(encoding)).columns[0] == name


@pytest.mark.parametrize("token", ["", "NA", "n/a", "NaN", "null", "-", "#DIV/0!"])
def test_missing_numbers(read, token):
    assert read(f"a;b\n1,5;2\n{token};3\n2;4\n").a.isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no data below"),
        (joined(*LINES), "looks like data"),
        ("low,wet\nhigh,dry\nlow,dry\nhigh,wet\n", "looks like data"),
        (CLEAN.replace("mek", ""), "Name every column"),
        ("a,b\n1.5,2,3\n2.5,3,4\n", "row 2 has 3 cells"),
        ("a, mg;b, mg\n1,5;2,5\n3,1;4,2\n", "both ',' and ';'"),
        (CLEAN.replace("mek", "raf"), "named 'raf'"),
        (joined(HEADER, "au," * 11, *LINES), "row 1 and the next"),
        (joined(HEADER, "au," * 11 + "name", *LINES), "units"),
        (joined(HEADER, *LINES[:3], "1,2", *LINES[3:]), "row 5 has 2 cells"),
        (joined(HEADER, *LINES[:3], "1," + LINES[3], *LINES[4:]), "row 5 has 13 cells"),
        (CLEAN + "Source: the lab\n", "row 127 has 1 cell"),
        (CLEAN + ",".join(map(str, SAMPLE.iloc[:, :11].sum())) + ",\n", "row 127 is a summ.*sums"),
        (CLEAN.replace(",pma", ',"pma', 1), "quotation mark"),
        (CLEAN.replace(",pma", ',"', 2), "quotation mark"),
        (CLEAN.replace("raf", "\u03b1").encode("utf-16-be"), "NUL.*utf-16-be.*encoding="),
        (CLEAN.replace("pma", "pma\0"), "NUL"),
        ("µ,b\n1,2\n".encode() + "3,é\n".encode("cp1252"), "not text in a usual encoding"),
        (CLEAN.replace(",", ":"), "unclear what separates.*separator="),
        (NUMBERS.rename(columns={"raf": "p raf"}).to_string(), "12 cells.*has 13.*quote"),
        (savetxt(), "looks like data. Name every column"),
        ("a;b\n1,234;1\n2,500;2\n", "'1,234' in row 2.*decimal="),
        ("a;b\n1.234;1\n980;2\n", "'1.234' in row 2.*decimal="),
        ("a;b\n1.5;1\n2,5;2\n", "mixes decimal points.*row 2.*row 3"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_a_doubtful_file_names_the_cause(read, content, message):
    with pytest.raises(FileFormatError, match=f"table.csv: .*{message}"):
        read(content)


def test_options_settle_what_is_doubtful(read):
    assert read("a;b\n1,234;1\n2,500;2\n", decimal=",").a.tolist() == [1.234, 2.5]
    assert read("a;b\n1,234;1\n2,500;2\n", decimal=".").a.tolist() == [1234, 2500]
    assert read("a;b\n1.234;0,5\n980;2\n").a.tolist() == [1234, 980]
    assert read("405,488\n1.5,2\n2.5,3\n", header_row=1).columns.tolist() == ["405", "488"]
    assert read("a:b\n1:2\n", separator=":").shape == (1, 2)
    assert read("доза,b\n1,2\n".encode("cp1251"), encoding="cp1251").columns[0] == "доза"
    assert_frame_equal(read(CLEAN, columns=["MEK", "raf"]), SAMPLE[["mek", "raf", "condition"]])


def test_later_errors_point_into_the_file(read):
    text = joined("Title", "", HEADER, *LINES[:2], "about " + LINES[2], *LINES[3:])
    with pytest.raises(InputError, match=r"'raf' holds the text 'about .*' in row 6"):
        cb.Study(read(text, row_numbers=True), "condition")


def test_a_wide_file_is_refused_unless_columns_are_chosen(read):
    text = joined(",".join(f"g{k}" for k in range(6000)), *[",".join(["1.5"] * 6000)] * 3)
    with pytest.raises(TooLargeError, match="6,000 columns"):
        read(text)
    assert read(text, columns=["g5999"]).shape == (3, 1)


def test_one_file_or_sheet_for_each_condition(tmp_path):
    parts = {name: rows.drop(columns="condition") for name, rows in SAMPLE.groupby("condition")}
    expected = SAMPLE.sort_values("condition", kind="stable", ignore_index=True)
    (tmp_path / "files").mkdir()
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for number, (name, rows) in enumerate(parts.items()):
            rows.to_excel(book, sheet_name=name)
            rows = rows.rename(columns=str.upper).iloc[:, ::-1] if number else rows
            rows.to_csv(tmp_path / "files" / f"{name}.csv", index=False)
    files = {name: tmp_path / "files" / f"{name}.csv" for name in parts}
    for table in (
        cb.read_table(tmp_path / "files"),
        cb.read_table(list(files.values())),
        cb.read_table(files),
        cb.read_table(tmp_path / "book.xlsx", sheet=parts),
    ):
        assert_frame_equal(
            table.sort_values("condition", kind="stable", ignore_index=True), expected
        )
    assert cb.read_table(files, row_numbers=True).index[0] == "2 of b2camp"
    with pytest.raises(FileFormatError, match=r"has the sheets 'b2camp'.*sheet="):
        cb.read_table(tmp_path / "book.xlsx")
    parts["pma"].drop(columns="jnk").to_csv(files["pma"])
    with pytest.raises(FileFormatError, match="differ in 'jnk'"):
        cb.read_table(files)


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet", "table.csv.gz"])
def test_a_file_of_another_kind(read, name):
    with pytest.raises(FileFormatError, match=f"{name}: it cannot be read"):
        read(CLEAN, name)


@given(st.sampled_from(["parquet", "xlsx"]), st.integers(1, 3000), st.integers(0, 255))
def test_a_damaged_file_gives_a_table_or_a_clear_error(read, kind, place, byte):
    stream, table = io.BytesIO(), SAMPLE.iloc[:3, -2:]
    table.to_parquet(stream) if kind == "parquet" else table.to_excel(stream)
    content = bytearray(stream.getvalue())
    content[-place % len(content)] = byte
    with contextlib.suppress(InputError):
        assert len(read(bytes(content), f"table.{kind}")) == 3


def test_what_a_folder_holds_besides_tables_is_named(tmp_path):
    for name in "a.csv", "b.dat", "_c.csv", ".DS_Store", "~$a.xlsx":
        (tmp_path / name).write_text(CLEAN)
    with pytest.warns(FileWarning, match=": '_c.csv', 'b.dat' will not be read"):
        assert_frame_equal(cb.read_table(tmp_path), SAMPLE)


def test_a_path_with_nothing_to_read(tmp_path):
    with pytest.raises(FileFormatError, match="no such file"):
        cb.read_table(tmp_path / "absent.csv")
    with pytest.raises(FileFormatError, match="holds no file"):
        cb.read_table(tmp_path)


NAMES = ["=1+1", "<b>", "$x_", 'a"b', "a,b", "x; y", "p44/42", "5' end", "β"]


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(NAMES), min_size=2, max_size=4, unique=True),
    st.lists(st.floats(-1e6, 1e6).map(lambda x: round(x, 2)), min_size=24, max_size=24),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), (",", ",")]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "Run 3\n\n"]),
    st.booleans(),
)
def test_any_saved_table_is_read_rightly_or_refused(read, names, cells, marks, quoting, top, index):
    table = pd.DataFrame(np.reshape(cells, (-1, len(names))), columns=names)
    text = table.to_csv(sep=marks[0], decimal=marks[1], quoting=quoting, index=index)
    with contextlib.suppress(FileFormatError):
        assert_frame_equal(read(top + text), table, check_dtype=False, check_exact=True)


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*',;\t "\n#.-e1', "ab", "25", "1,234", "NA", "\n", "é"])))
def test_any_text_gives_a_table_or_a_clear_error(read, pieces):
    try:
        with warnings.catch_warnings(action="ignore", category=FileWarning):
            table = read("".join(pieces))
    except FileFormatError as error:
        message = str(error)
    else:
        message = "table.csv: "
        assert table.size
    assert re.search("table.csv: ", message)
