import numpy as np
import pandas as pd
import pytest

import causalbayes as cb
from causalbayes.errors import InputError, ModelWarning

NAMES = list("abcdef")
FIRST = {("a", "b"): 1.0, ("b", "c"): 1.0, ("c", "d"): -1.0, ("e", "f"): 1.0}
SECOND = {("a", "b"): 1.0, ("b", "c"): -1.0, ("d", "c"): 1.0}


def study(slopes, seed, label="{}", **options):
    """Each variable is shifted in one condition."""
    weights, codes = pd.DataFrame(0.0, NAMES, NAMES), np.repeat(np.arange(7), 200)
    for arrow, slope in slopes.items():
        weights.loc[arrow] = slope
    noise = np.random.default_rng(seed).normal(size=(len(codes), 6)) + 2 * np.eye(7, 6, -1)[codes]
    data = pd.DataFrame(noise @ np.linalg.inv(np.eye(6) - weights), columns=NAMES)
    labels = np.array(["control", *map(label.format, NAMES)])
    kept = options.get("variables", NAMES)
    targets = {label.format(n): n if n in kept else cb.Unknown() for n in NAMES}
    return cb.Study(data, labels[codes], targets, **options)


@pytest.fixture(scope="module", params=["dag", "general"])
def post(request):
    knowledge = cb.Knowledge(required=[("e", "f")])
    return cb.discover(study(FIRST, 1), model=request.param, knowledge=knowledge)


def verdicts(table, *keys):
    return table.set_index(list(keys))["verdict"].to_dict()


def test_everything_holds_in_new_rows_of_the_same_system(post):
    result = cb.replication(post, study(FIRST, 2, "new {}"))
    assert verdicts(result.arrows, "cause", "effect") == dict.fromkeys(FIRST, "holds")
    assert result.responses["verdict"].tolist() == ["holds"] * 13
    assert result.correlation > 0.99
    assert result.conditions == {f"new {name}": name for name in NAMES}
    assert "Of 4 likely arrows, 4 hold" in repr(result)


def test_each_change_is_named_even_of_a_required_arrow(post):
    result = cb.replication(post, study(SECOND, 2))
    expected = ["holds", "opposite sign", "reversed", "not found"]
    assert verdicts(result.arrows, "cause", "effect") == dict(zip(FIRST, expected, strict=True))
    found = verdicts(result.responses, "condition", "variable")
    assert [found["a", name] for name in "bcd"] == ["holds", "opposite sign", "not found"]


def test_observations_leave_a_direction_open(post):
    rows = study(FIRST, 2).data[:200]
    result = cb.replication(post, cb.discover(rows))
    assert set(result.arrows["verdict"]) == {"direction open"}
    assert result.responses.empty


def test_what_cannot_be_compared_is_said(post):
    with pytest.warns(ModelWarning, match="rows that were fitted"):
        cb.replication(post, post)
    fewer = cb.discover(study(FIRST, 2, variables=["b", "a"]), model="dag")
    with pytest.warns(ModelWarning, match="lacks 'c'"):
        assert len(cb.replication(post, fewer).arrows) == 1
    treated = cb.discover(study(FIRST, 2).take(np.arange(200, 1400)), model="dag")
    with pytest.warns(ModelWarning, match="Only one of the studies has controls"):
        assert cb.replication(post, treated).responses.empty
    with pytest.raises(InputError, match="no treatment 'z'"):
        cb.replication(post, fewer, conditions={"a": "z"})
