"""Timing, peak memory and Markdown tables for the benchmarks."""

import argparse
import multiprocessing
import re
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from causalbayes.errors import ModelWarning


class Timing(NamedTuple):
    result: Any
    seconds: float
    cpu_seconds: float


def timed(function, *, repeats=1, warm_up=False):
    """Call a function with BLAS on one thread, and keep its fastest run."""
    runs = []
    with threadpool_limits(1):
        for _ in range(warm_up + repeats):
            wall, cpu = time.perf_counter(), time.process_time()
            result = function()
            runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    return Timing(result, *min(runs[warm_up:]))


def isolated(function, *arguments):
    """Call a module-level function in a new process; return its result and its peak MB."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, arguments).result()


def _with_peak(function, arguments):
    warnings.simplefilter("ignore", ModelWarning)
    result = function(*arguments)
    # getrusage would report the parent's peak where that is larger.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return result, int(peak[1]) / 1e3


def print_table(title, rows):
    """Print dictionaries with the same keys as a Markdown table, each as soon as it comes."""
    print(f"\n### {title}\n")
    for number, row in enumerate(rows):
        if not number:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(map(_cell, row.values())) + " |", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def main(*sections):
    """Run the sections named on the command line, or all. Each takes the options, yields rows."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(by_name)}")
    parser.add_argument("--data", help="the folder of public data sets; see docs/benchmarks.md")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(by_name):
        parser.error(f"no such section: {', '.join(unknown)}")
    warnings.simplefilter("ignore", ModelWarning)
    for name in options.sections or by_name:
        print_table(by_name[name].__doc__.splitlines()[0].rstrip("."), by_name[name](options))
