"""The score that a study gets."""

from causalbayes.scores.bdeu import BDeu
from causalbayes.scores.bge import BGe
from causalbayes.study.study import Study

type Score = BGe | BDeu


def choose_score(study: Study, score: Score | None) -> Score:
    """Check the user's `score` argument, or pick the default for the study."""
    if score is None:
        return BGe() if study.levels is None else BDeu()
    if not isinstance(score, BGe | BDeu):
        raise TypeError(f"score must be BGe() or BDeu(), not {score!r}.")
    return score
