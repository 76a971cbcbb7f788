"""Threads, memory and progress bars."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager

import psutil

from causalbayes.common import cgroups
from causalbayes.common.arguments import check_count, check_type
from causalbayes.errors import TooLargeError

QUIET_SECONDS = 1.0
_SMALL_BYTES = 1e7  # Asking the system takes longer than filling this much.


def thread_count(threads: int | None) -> int:
    """Return the number of threads to use; None means one for each core that we may run on."""
    if threads is not None:
        return check_count(threads, "threads")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cgroups.cores()))


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    """Apply a function that releases the GIL to every item, keeping their order."""
    if threads == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def run_tasks[T, R](
    function: Callable[[T], R],
    items: Sequence[T],
    label: str,
    *,
    executor: Executor | None = None,
    threads: int | None = None,
    show: bool = True,
) -> list[R]:
    """Apply a function to every item, in order, on the user's executor or else on threads.

    The function and the items must pickle, and each item must carry its own seed. On an error or
    Ctrl-C, the tasks that have not started are cancelled.
    """
    with ExitStack() as stack:
        if executor is None:
            executor = stack.enter_context(ThreadPoolExecutor(thread_count(threads)))
        check_type(executor, Executor, "executor")
        advance = stack.enter_context(progress(label, len(items), show=show))
        futures = [executor.submit(function, item) for item in items]
        try:
            for future in as_completed(futures):
                future.result()
                advance(1)
            return [future.result() for future in futures]
        finally:
            for future in futures:
                future.cancel()


def require_memory(size: float, job: str, remedy: str, code: str = "") -> None:
    """Refuse a job that needs more bytes than are free, before any is allocated."""
    if size < _SMALL_BYTES:
        return
    free = min(psutil.virtual_memory().available, cgroups.free_bytes())
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            free = min(free, cap - process.memory_info().vms)
    if size > free:
        raise TooLargeError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB are free.",
            code=code,
            remedy=remedy,
        )


@contextmanager
def progress(label: str, total: float, *, show: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a progress bar, which appears only if the job is slow."""
    started, done = time.monotonic(), 0.0
    update: Callable[[float], None] | None = None

    def advance(amount: float) -> None:
        nonlocal done, update
        done += amount
        if update is None and show and time.monotonic() - started > QUIET_SECONDS:
            update = stack.enter_context(_bar(label, total))
        if update is not None:
            update(done)

    with ExitStack() as stack:
        yield advance


def is_watched() -> bool:
    """Say whether messages go to a terminal or a notebook."""
    from rich.console import Console

    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter


@contextmanager
def _bar(label: str, total: float) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not is_watched()) as bar:
        task = bar.add_task(escape(label), total=total)
        yield lambda done: bar.update(task, completed=done, refresh=console.is_jupyter)
