"""The score that a study gets."""

from causalbayes.common.arguments import check_type
from causalbayes.scores.bge import BGe
from causalbayes.scores.bound import BoundScore
from causalbayes.scores.gaussian import GaussianScore
from causalbayes.study.study import Study

type Score = BGe

# The names under which saved files know each kind of bound score.
STORED_SCORES: dict[str, type[BoundScore]] = {"gaussian": GaussianScore}


def bind_score(study: Study, score: Score | None) -> BoundScore:
    """Bind the user's `score` argument, or the default, to a study."""
    score = BGe() if score is None else score
    check_type(score, BGe, "score")
    return score.bind(study)
