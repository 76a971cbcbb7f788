"""The score that a study gets."""

from causalbayes.errors import InputError
from causalbayes.mechanisms.base import Score
from causalbayes.mechanisms.categorical.score import BDeu
from causalbayes.mechanisms.gaussian.options import BGe
from causalbayes.mechanisms.table.score import AsListed, ScoreTable
from causalbayes.study.study import Study


def choose_score(source: Study | ScoreTable, score: Score | None) -> Score:
    """Check the user's `score` argument, or pick the default."""
    if isinstance(source, ScoreTable):
        if score is not None:
            raise InputError("A ScoreTable brings its own scores. Leave score= out.")
        return AsListed()
    if score is None:
        return BDeu() if source.is_categorical and not source.has_gaps else BGe()
    if not isinstance(score, Score):
        raise TypeError(f"score must be BGe() or BDeu(), not {score!r}.")
    return score


def score_named(name: str) -> type[Score]:
    """Find the class that a saved fit names, among those that this process has defined."""
    known = [Score]
    for kind in known:
        known += kind.__subclasses__()
    return {kind.__name__: kind for kind in known}[name]
