"""Everything public, cold and warm, on small and hard inputs; the limits; and the peers."""

import ast
import inspect
import io
import multiprocessing
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import survey_cases as cases
from harness import main

import causalbayes as cb
from causalbayes.errors import InputError

LIMIT = 5  # CPU seconds for one call on a hard input.
FIRST_LIMIT = 120  # The same for a call that may have to compile.
SPARE = 1500  # MB of address space that are left free when the limits are tried.


class Outcome(NamedTuple):
    ending: str  # "done", "refused", "stopped" or "failed"
    seconds: float
    megabytes: float
    message: str = ""


def steps(*tables):
    return [line for table in tables for line in table.strip().splitlines()]


def require_coverage():
    """Fail if a public function, class or command is in no table."""
    from causalbayes.cli.app import app

    text = cases.COMMANDS + cases.CALLS + cases.SMALL_CALLS
    spaces = {
        f"cb.{name}": getattr(cb, name) for name in ("datasets", "metrics", "models", "plots")
    }
    public = {
        f"{prefix}.{name}": getattr(module, name)
        for prefix, module in {"cb": cb, **spaces}.items()
        for name in module.__all__
    }
    # The classes of results are never called by users; the functions that return them are.
    wanted = [name for name, value in public.items() if inspect.isfunction(value)]
    wanted += [f'command("{command.callback.__name__}"' for command in app.registered_commands]
    if missing := [name for name in wanted if not re.search(re.escape(name) + "[(,)]", text)]:
        sys.exit(f"Add these to survey_cases.py: {', '.join(missing)}")


def hubs(size):
    """One variable drives half of the others, and a quarter of them drive the last."""
    matrix = np.zeros((size, size), dtype=bool)
    matrix[0, 1 : size // 2] = matrix[size // 2 : 3 * size // 4, -1] = True
    return cb.Graph([f"x{node}" for node in range(size)], matrix)


def noise(rows, size):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, size))).add_prefix("x")


def labelled(conditions, size, rows=2):
    labels = pd.Categorical.from_codes(np.arange(rows * conditions) // rows, range(conditions))
    return noise(len(labels), size).assign(condition=labels.rename_categories("c{}".format))


def complete(size):
    return cb.Graph([f"x{node}" for node in range(size)], ~np.eye(size, dtype=bool))


def joined_cliques(count, size):
    nodes = np.arange(count + size - 1)
    gaps = abs(nodes - nodes[:, None])
    return cb.Graph([f"x{node}" for node in nodes], (gaps > 0) & (gaps < size))


def cap_memory():
    cap = int(1e6 * (resident("VmSize") + SPARE))
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))


def as_anndata(values, data):
    import anndata

    return anndata.AnnData(values.rename(index=str), obs=data[["condition"]].rename(index=str))


def command(*arguments):
    program = "import sys; from causalbayes.cli import main; sys.exit(main())"
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, capture_output=True)


def draw(axes):
    import matplotlib.pyplot as plt

    figure = np.ravel(axes)[0].figure
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


def cpu_seconds():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


@contextmanager
def time_limit(seconds):
    """Press Ctrl-C after so many CPU seconds, and have the system end a call that ignores it."""
    deadline, finished = time.process_time() + seconds, threading.Event()
    hard = resource.getrlimit(resource.RLIMIT_CPU)[1]

    def watch():
        while not finished.wait(0.1):
            if time.process_time() > deadline:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                break

    signal.signal(signal.SIGINT, signal.default_int_handler)
    resource.setrlimit(resource.RLIMIT_CPU, (int(deadline + 3 * seconds), hard))
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
        resource.setrlimit(resource.RLIMIT_CPU, (hard, hard))


def provide(source, names):
    """Make the untimed inputs that a line needs; False if an earlier step did not make one."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id not in names:
            if node.id in cases.GIVEN and provide(cases.GIVEN[node.id], names):
                names[node.id] = eval(cases.GIVEN[node.id], names)
            elif re.search(rf"^{node.id} = ", cases.CALLS + cases.SMALL_CALLS, re.MULTILINE):
                return False
    return True


def measure(step, names, limit):
    """Run one step, or return None if its inputs are missing."""
    if not provide(step, names):
        return None
    ending, message = "done", ""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, started = resident("VmRSS"), cpu_seconds()
    try:
        with time_limit(limit):
            exec(step, names)
    except KeyboardInterrupt:
        ending = "stopped"
    except Exception as error:
        ending, message = "refused" if isinstance(error, InputError) else "failed", str(error)
        if ending == "failed":
            print(f"{step}: {error!r}", file=sys.stderr)
    seconds = cpu_seconds() - started
    if ending == "done" and seconds > limit:  # The sampler answers Ctrl-C with what it has.
        ending = "stopped"
    return Outcome(ending, seconds, resident("VmHWM") - before, message)


def run_steps(source, lines, limit, report):
    """Run steps in order on one input, in a temporary folder, and report each outcome."""
    warnings.simplefilter("ignore")
    names = globals() | {"simulate": partial(cb.datasets.simulate, random_seed=2027)}
    names["sim"] = eval(source, names)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for step in lines:
            report(measure(step, names, limit))


def _send_outcomes(pipe, source, lines, limit, warm_up):
    if warm_up:
        run_steps(cases.SMALL, lines, FIRST_LIMIT, lambda outcome: None)
    run_steps(source, lines, limit, pipe.send)


def in_child(source, lines, limit=FIRST_LIMIT, *, warm_up=False):
    """Return the outcome of each step. If the child dies, the step that it was in has failed."""
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_send_outcomes, args=(writer, source, lines, limit, warm_up))
    child.start()
    writer.close()
    outcomes = []
    try:
        while len(outcomes) < len(lines):
            outcomes.append(reader.recv())
    except EOFError:
        outcomes.append(Outcome("failed", np.nan, np.nan, "The process died."))
    child.join()
    return outcomes + [None] * (len(lines) - len(outcomes))


def label(step):
    return "`" + re.sub(r"^\w+ = |cb\.", "", step) + "`"


def cell(outcome):
    """Seconds, and the memory taken where it is notable."""
    if outcome is None:
        return ""
    if outcome.ending != "done":
        return outcome.ending
    seconds = f"{outcome.seconds:.2f}" if outcome.seconds < 1 else f"{outcome.seconds:.1f}"
    return seconds + (f" ({outcome.megabytes:,.0f})" if outcome.megabytes >= 100 else "")


def small(options):
    """Eight variables and 600 rows: CPU seconds (and MB taken, from 100 up)."""
    commands, calls = steps(cases.COMMANDS), steps(cases.CALLS, cases.SMALL_CALLS)
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        with patch.dict(os.environ, caches):
            empty = in_child(cases.SMALL, commands + calls)
            twice = in_child(cases.SMALL, commands + calls + calls)
    again = [None] * len(commands) + twice[len(empty) :]
    for step, *outcomes in zip(commands + calls, empty, twice[: len(empty)], again, strict=True):
        columns = zip(("Empty caches", "New process", "Warm"), map(cell, outcomes), strict=True)
        yield {"Call": label(step), **dict(columns)}


def hard(options):
    """Hard inputs, warm: CPU seconds (and MB taken, from 100 up)."""
    calls = steps(cases.CALLS)
    columns = {name: in_child(how, calls, LIMIT, warm_up=True) for name, how in cases.HARD.items()}
    for row, step in enumerate(calls):
        yield {"Call": label(step)} | {name: cell(done[row]) for name, done in columns.items()}


def limits(options):
    """Past each limit, with 1.5 GB of memory to spare."""
    before = steps(cases.BEFORE_BREACHES)
    lines = [line for _, make, call in cases.BREACHES for line in (f"x = {make}", call)]
    outcomes = in_child(cases.SMALL, before + lines)[len(before) + 1 :: 2]
    for (name, *_), outcome in zip(cases.BREACHES, outcomes, strict=True):
        ending, seconds, _, message = outcome or Outcome("not run", np.nan, np.nan)
        yield {"Input": name, "Ending": ending, "CPU s": f"{seconds:.2f}", "Message": message}


def gies_peer(options):
    """GIES beside andrey-core, in wall seconds."""
    import gies

    gies.beside_peer(10, 2, 1)
    return (gies.beside_peer(size, degree, 1) for size, degree in [(30, 6), (150, 3)])


if __name__ == "__main__":
    from sampler import search

    require_coverage()
    main(small, hard, limits, gies_peer, search)
