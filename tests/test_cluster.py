"""A local Dask cluster gives one process's result, also when a worker dies in a task."""

import logging
from concurrent.futures import Executor
from contextlib import suppress

import anndata
import dask
import dask.array
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster

import causalbayes as cb

# A kernel that was just compiled and its cached copy may add up in different orders.
ROUNDING = 1e-12
SIMULATION = cb.datasets.simulate(4, interventions={"drug": cb.Shift("x1")}, rows=60, random_seed=1)
DATA, STUDY = SIMULATION.data, SIMULATION.study()


@pytest.fixture
def client():
    """A new cluster for each test, as Dask does not always replace a worker that was killed."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **options
        ) as cluster,
        Client(cluster, timeout=300) as client,
    ):
        yield client


@pytest.fixture
def fatal_once(client, tmp_path):
    """Wrap a function so that the first worker to run it is killed. The test must see that."""
    client.wait_for_workers(2, timeout=300)
    marker = tmp_path / "killed"

    def wrap(function):
        def fatal(*arguments):
            import psutil

            with suppress(FileExistsError):
                marker.touch(exist_ok=False)
                psutil.Process().kill()
            return function(*arguments)

        return fatal

    yield wrap
    assert marker.exists()


class Interrupted(Executor):
    """Hands tasks to the cluster; the second one takes its worker down."""

    def __init__(self, client, fatal_once):
        self.executor, self.fatal_once, self.count = client.get_executor(pure=False), fatal_once, 0

    def submit(self, function, *arguments):
        self.count += 1
        return self.executor.submit(
            self.fatal_once(function) if self.count == 2 else function, *arguments
        )


def moments(study):
    return np.append(study.statistics.scatter, study.sample.rows.values)


def statistics(executor, folder):
    dd.from_pandas(DATA, npartitions=5).to_parquet(folder, compute_kwargs={"scheduler": "sync"})
    return moments(cb.Study.from_partitions(folder, "condition", executor=executor))


def chains(executor, folder):
    method = cb.MCMC(tolerance=0.05, executor=executor)
    return cb.discover(STUDY, method=method, random_seed=1).edge_probability


def bootstrap(executor, folder):
    bagged = cb.bag(cb.discover(STUDY), STUDY, resamples=6, random_seed=1, executor=executor)
    return bagged.edge_probability


def comparison(executor, folder):
    rivals = {name: STUDY.with_interventions({"drug": name}) for name in STUDY.variables}
    return cb.compare_interventions(rivals, executor=executor).log_evidence


@pytest.mark.parametrize("job", [statistics, chains, bootstrap, comparison])
def test_an_executor_changes_nothing(job, client, fatal_once, tmp_path):
    alone = job(None, tmp_path / "parts")
    spread = job(Interrupted(client, fatal_once), tmp_path / "parts")
    np.testing.assert_allclose(spread, alone, rtol=ROUNDING, atol=0)


def test_a_dask_frame_is_reduced_on_the_cluster(client, fatal_once):
    frame = dd.from_pandas(DATA, npartitions=10)
    with dask.config.set(scheduler="sync"):
        alone = moments(cb.Study.from_partitions(frame, "condition"))
    failing = frame.partitions[5:].map_partitions(fatal_once(lambda part: part), meta=frame._meta)
    spread = cb.Study.from_partitions(dd.concat([frame.partitions[:5], failing]), "condition")
    np.testing.assert_array_equal(moments(spread), alone)


def test_a_screen_is_summed_on_the_workers(client):
    cells = cb.datasets.simulate_screen(5, cells=20, random_seed=1).data.rename(index=str)
    adata = anndata.AnnData(cells.iloc[:, 3:], cells[["guide"]])
    expected = cb.Study.from_anndata(adata, "guide").screen.shifts
    adata.X = dask.array.from_array(adata.X, chunks=(500, 3))
    shifts = cb.Study.from_anndata(adata, "guide").screen.shifts
    np.testing.assert_array_equal(shifts.shift, expected.shift)
