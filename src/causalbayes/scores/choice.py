"""The score that a study gets."""

from causalbayes.common.arguments import check_type
from causalbayes.scores.bge import BGe
from causalbayes.scores.bound import BoundScore
from causalbayes.scores.gaussian import GaussianScore
from causalbayes.study.study import Study

type Score = BGe

# By the name under which saved files know it: each score's options, and its bound form.
STORED_SCORES: dict[str, tuple[type[Score], type[BoundScore]]] = {"BGe": (BGe, GaussianScore)}


def choose_score(study: Study, score: Score | None) -> Score:
    """Check the user's `score` argument, or pick the default for the study."""
    score = BGe() if score is None else score
    check_type(score, BGe, "score")
    return score
