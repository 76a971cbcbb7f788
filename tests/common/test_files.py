import os
import stat
import subprocess
import sys

import pytest

import causalbayes as cb
from causalbayes.common.files import replacing
from causalbayes.errors import InputError

posix = pytest.mark.skipif(os.name != "posix", reason="Needs pipes and resource limits.")


@pytest.fixture(scope="module")
def post():
    return cb.discover(cb.datasets.simulate(3, random_seed=1).study())


@posix
def test_a_pipe_gets_the_bytes_and_stays_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    for name in "pipe", "link":
        with replacing(tmp_path / name) as scratch:
            scratch.write_text(name)
    assert os.read(reader, 100) == b"pipelink"
    assert stat.S_ISFIFO((tmp_path / "pipe").stat().st_mode)
    os.close(reader)


@posix
def test_a_pipe_that_nobody_reads_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="Start a reader"), replacing(tmp_path / "pipe") as scratch:
        scratch.write_text("table")


@posix
def test_standard_output_keeps_the_log_that_it_appends_to(tmp_path):
    script = """
from causalbayes.common.files import replacing
with replacing("/dev/stdout") as scratch:
    scratch.write_text("table ")
print("summary")
"""
    (tmp_path / "log").write_text("earlier ")
    with (tmp_path / "log").open("a") as log:
        subprocess.run([sys.executable, "-c", script], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "earlier table summary\n"


def test_a_write_protected_file_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path / "kept")  # Even as root.
    (tmp_path / "kept").write_text("earlier")
    with pytest.raises(PermissionError, match="kept"), replacing(tmp_path / "kept") as scratch:
        scratch.write_text("later")
    assert (tmp_path / "kept").read_text() == "earlier"


@posix
def test_a_full_disk_leaves_the_process_and_the_earlier_fit_whole(post, tmp_path):
    script = """
import gc, resource, causalbayes as cb
post, limits = cb.load("fit.nc"), resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
try:
    post.save("fit.nc")
except OSError:
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    gc.collect()
    post.save("elsewhere.nc")
"""
    post.save(tmp_path / "fit.nc")
    earlier = (tmp_path / "fit.nc").read_bytes()
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["elsewhere.nc", "fit.nc"]
    assert (tmp_path / "fit.nc").read_bytes() == earlier
    assert cb.load(tmp_path / "elsewhere.nc").variables == post.variables


@pytest.mark.parametrize("name", ["report.html", "cells.CSV", "fit.nc.gz", "scores.xlsx"])
def test_a_name_that_promises_another_format_is_refused(post, name, tmp_path):
    with pytest.raises(InputError, match=r"End the name in \.nc"):
        post.save(tmp_path / name)
    with pytest.raises(InputError, match=r"End the name in \.jkl"):
        cb.ScoreTable({"a": {(): 0.0}}).write_jkl(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["fit", "fit.h5", "fit.0.05", "fit.run2"])
def test_any_other_name_will_do(post, name, tmp_path):
    post.save(tmp_path / name)
    assert cb.load(tmp_path / name).variables == post.variables
