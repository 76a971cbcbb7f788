"""The time and the size of a report."""

import tempfile
from functools import partial
from pathlib import Path

from harness import main, timed

import causalbayes as cb


def studies():
    sachs = cb.datasets.sachs()
    yield "Sachs", cb.Study(sachs.data, "condition", sachs.targets)
    cells = cb.datasets.simulate_screen(2000, targets=500, guides=2, cells=30, random_seed=1).data
    genes = cells.filter(regex=r"^G\d+$").columns
    yield (
        "A screen of 2,000 genes and 1,000 guides",
        cb.Study.from_counts(cells, "guide", size="total_counts", variables=genes),
    )


def writing(options):
    """A report, beyond its checks."""
    for name, study in studies():
        post = cb.discover(study)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "report.html"
            run = timed(partial(cb.report, post, study, path, checks=False))
            yield {"Study": name, "CPU s": run.cpu_seconds, "MB": path.stat().st_size / 1e6}


if __name__ == "__main__":
    main(writing)
