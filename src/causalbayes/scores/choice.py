"""The score that a study gets."""

from causalbayes.scores.bdeu import BDeu, CategoricalScore
from causalbayes.scores.bge import BGe
from causalbayes.scores.bound import BoundScore
from causalbayes.scores.gaussian import GaussianScore
from causalbayes.study.study import Study

type Score = BGe | BDeu

# By the name under which saved files know it: each score's options, and its bound form.
STORED_SCORES: dict[str, tuple[type[Score], type[BoundScore]]] = {
    "BGe": (BGe, GaussianScore),
    "BDeu": (BDeu, CategoricalScore),
}


def choose_score(study: Study, score: Score | None) -> Score:
    """Check the user's `score` argument, or pick the default for the study."""
    if score is None:
        return BGe() if study.levels is None else BDeu()
    if not isinstance(score, BGe | BDeu):
        raise TypeError(f"score must be BGe() or BDeu(), not {score!r}.")
    return score
