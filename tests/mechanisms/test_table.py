import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalbayes as cb
from causalbayes.errors import FileFormatError, InputError, KnowledgeError, UnavailableError

TEXT = "3\na 2\n-1.5 0\n-0.25 1 b\nb 1\n-2e0 0\nc 3\n-4 0\n-3 1 a\n0.5 2 b a\n"
SCORES = {
    "a": {(): -1.5, ("b",): -0.25},
    "b": {(): -2.0},
    "c": {(): -4.0, ("a",): -3.0, ("a", "b"): 0.5},
}


def contents(table):
    return {name: table[name] for name in table.variables}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "scores.jkl"


def read(path, text):
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return cb.ScoreTable.read_jkl(path)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.rstrip(),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", " \n\n"),
        TEXT.replace(" ", "\t "),
        "\ufeff" + TEXT,
    ],
)
def test_layouts_of_one_file_read_alike(path, text):
    assert contents(read(path, text)) == SCORES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "ends early"),
        (TEXT[:-10], "ends early"),
        (TEXT + "d 1\n", "goes on at line 11"),
        (TEXT.replace("-1.5", "-1,5"), "line 3 .* decimal point"),
        (TEXT.replace("-3 1 a", "-3 2 a"), "line 9 .* that many parents"),
        (TEXT.replace("-3 1 a", "-3 1 A"), "no variable 'A'. Did you mean 'a'"),
        (TEXT.replace("-3 1 a", "-3 1 c"), "its own parent"),
        (TEXT.replace("-3 1 a", "-3 2 a a"), "twice"),
        (TEXT.replace("-3 1 a", "-3 2 a b"), "listed twice"),
        (TEXT.replace("-4", "nan"), "scores nan"),
        (TEXT.replace("-4", "1e999"), "scores inf"),
        (TEXT.replace("b 1\n", "a 1\n"), "line 5 .* not been listed"),
        (TEXT.replace("b 1\n-2e0 0", "b 0"), "'b': none has any weight"),
        ("9" * 5000, "line 1"),
        (TEXT.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_damaged_file_names_the_place(path, text, message):
    with pytest.raises(FileFormatError, match=message):
        read(path, text)


def read_by_words(text):
    """A second reader, which knows nothing of lines."""
    words = iter(text.split())
    scores = {}
    for _ in range(int(next(words))):
        entries = scores[next(words)] = {}
        for _ in range(int(next(words))):
            score = float(next(words))
            entries[frozenset(itertools.islice(words, int(next(words))))] = score
    assert next(words, None) is None
    return scores


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(TEXT)),
            st.integers(0, 3),
            st.sampled_from(
                ["", " ", "\n", "0", "1", "2", "-", ".", "e", "a", "c", "²", "\0", "inf"]
            ),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_any_edit_gives_a_clear_error_or_the_right_table(path, edits):
    text = TEXT
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    try:
        table = read(path, text)
    except FileFormatError as error:
        message = str(error)
    else:
        found = {
            name: {frozenset(parents): score for parents, score in entries.items()}
            for name, entries in contents(table).items()
        }
        assert found == {
            name: {parents: score for parents, score in entries.items() if score > -math.inf}
            for name, entries in read_by_words(text).items()
        }
        return
    assert message.startswith(str(path))


@given(
    names=st.permutations(["=1+1", "β", "7", 'a"b']),
    scores=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3),
)
def test_a_written_table_reads_back_exactly(path, names, scores):
    first, second, third, _ = names
    table = cb.ScoreTable(
        {first: {(): scores[0]}, second: {(first, third): scores[1]}, third: {first: scores[2]}}
    )
    table.write_jkl(path)
    assert contents(cb.ScoreTable.read_jkl(path)) == contents(table)


def test_a_name_with_a_space_is_not_written_over_a_file(path):
    path.write_text(TEXT)
    with pytest.raises(InputError, match="rename 'a b'"):
        cb.ScoreTable({"a b": {(): 0.0}}).write_jkl(path)
    assert path.read_text() == TEXT


@pytest.mark.parametrize(
    ("scores", "error", "message"),
    [
        ({}, InputError, "empty"),
        ([1.0], TypeError, "Mapping"),
        ({"a": {(): "high"}}, TypeError, "'a'.*'high'"),
        ({"a": {(): None}}, TypeError, "'a'.*None"),
        ({"a": {(): -math.inf}}, InputError, "none has any weight"),
    ],
)
def test_bad_tables_are_refused(scores, error, message):
    with pytest.raises(error, match=message):
        cb.ScoreTable(scores)


@pytest.mark.parametrize("prior", ["sparse", "uniform", "fair"])
def test_scores_are_used_as_given(prior):
    table = cb.ScoreTable(SCORES)
    post = cb.discover(table, prior=prior)
    weights = {dag: math.exp(cb.log_score(table, dag)) for dag in cb.all_dags(SCORES)}
    total = sum(weights.values())
    assert sum(weight > 0 for weight in weights.values()) == 6
    assert post.log_evidence == pytest.approx(math.log(total))
    edges = sum(dag.matrix * weight / total for dag, weight in weights.items())
    np.testing.assert_allclose(post.edge_probability, edges, atol=1e-12)
    assert post.best_dag() == max(weights, key=weights.get)


@pytest.mark.filterwarnings("ignore:The cap")
def test_knowledge_and_caps_apply_to_a_table():
    table = cb.ScoreTable(SCORES)
    assert cb.discover(table, max_parents=1).edge_probability.loc["b", "c"] == 0
    doubted = cb.discover(table, knowledge=cb.Knowledge(beliefs={("b", "a"): 0.2}))
    assert doubted.edge_probability.loc["b", "a"] == pytest.approx(1 / (1 + 4 * math.exp(-1.25)))
    with pytest.raises(KnowledgeError, match="for 'b'"):
        cb.discover(table, knowledge=cb.Knowledge(required=[("a", "b")]))


def test_a_table_says_what_it_cannot_do():
    table = cb.ScoreTable(SCORES)
    with pytest.raises(InputError, match="its own scores"):
        cb.discover(table, score=cb.BGe())
    with pytest.raises(UnavailableError, match="Fit a Study"):
        cb.discover(table).treatments()
    with pytest.raises(KnowledgeError, match="No acyclic graph"):
        cb.discover(cb.ScoreTable({"a": {"b": 0.0}, "b": {"a": 0.0}}))


def test_remarks_in_a_jkl_file(tmp_path):
    path = tmp_path / "scores.jkl"
    path.write_text(
        "# top\n2\n  #made by a scorer\nc#1 1\n-1.0 0 # no parents\nb 1\n-2.0 1 c#1\n# end"
    )
    table = cb.ScoreTable.read_jkl(path)
    assert (table["c#1"], table["b"]) == ({(): -1.0}, {("c#1",): -2.0})
