"""The score that a study gets."""

from causalbayes.mechanisms.categorical.score import BDeu
from causalbayes.mechanisms.gaussian.options import BGe
from causalbayes.study.study import Study

type Score = BGe | BDeu


def choose_score(study: Study, score: Score | None) -> Score:
    """Check the user's `score` argument, or pick the default for the study."""
    if score is None:
        return BGe() if study.levels is None else BDeu()
    if not isinstance(score, BGe | BDeu):
        raise TypeError(f"score must be BGe() or BDeu(), not {score!r}.")
    return score
