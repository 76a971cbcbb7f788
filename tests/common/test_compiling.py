import numba
import pytest
from numba.core import event

from causalbayes.common import compiling


@pytest.mark.parametrize(
    ("module", "watched", "lines"),
    [("causalbayes.kernels", True, 1), ("causalbayes.kernels", False, 0), ("theirs", True, 0)],
)
def test_compiling_our_code_is_announced_once_to_a_watcher(
    monkeypatch, capsys, module, watched, lines
):
    monkeypatch.setattr(compiling, "QUIET_SECONDS", 0.0)
    monkeypatch.setattr(compiling, "is_watched", lambda: watched)
    monkeypatch.setitem(event._registered, "numba:compile", [compiling.CompilingNotice()])

    def double(x):
        return 2 * x

    double.__module__ = module
    compiled = numba.njit(double)
    assert (compiled(1), compiled(1.5)) == (2, 3.0)
    assert capsys.readouterr().err.count("is compiling") == lines
