"""The one decorator that compiles kernels."""

import hashlib
import re
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast, get_origin

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher

_IMPORT = re.compile(r"^from causalbayes\.kernels\.([\w.]+) import", re.MULTILINE)

# Numba compiles a callee once more for each literal that reaches it, unless it is wrapped in this.
plain_int = cast(Callable[[int], int], np.int64)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function on first use, release the GIL in it, and cache it on disk."""
    return _compile(function)


def reordering_kernel[F: Callable[..., Any]](function: F) -> F:
    """Like `kernel`, and let sums be reordered so that they vectorise. Infinities still work."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def inner[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile a function that only kernels call; with no Python wrapper, it compiles faster."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(F, numba.njit(**options)(function))


def fused_inner[F: Callable[..., Any]](function: F) -> F:
    """Like `inner`, and let a product and a sum be one instruction."""
    return inner(function, fastmath={"contract"})


def lean[F: Callable[..., Any]](function: F) -> F:
    """Like `inner`, for a function that allocates nothing and so need not count references."""
    return inner(function, _nrt=False)


class _DefersInterrupts(CPUDispatcher):  # type: ignore[misc]
    """Holds Ctrl-C back until a call from Python has returned.

    Numba runs Python code to build a returned tuple, and crashes if that is interrupted.
    """

    def __call__(self, *arguments: Any) -> Any:
        handler = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(handler):
            return super().__call__(*arguments)
        held: list[Any] = []
        signal.signal(signal.SIGINT, lambda *received: held.append(received))
        try:
            return super().__call__(*arguments)
        finally:
            signal.signal(signal.SIGINT, handler)
            if held:
                handler(*held[0])


def _compile[F: Callable[..., Any]](function: F, **options: Any) -> F:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    returned = function.__annotations__.get("return")
    if get_origin(returned) is tuple or hasattr(returned, "_fields"):
        compiled.__class__ = _DefersInterrupts
    with suppress(RuntimeError):  # No folder is writable, so every process compiles afresh.
        compiled._cache = FunctionCache(function)
        # Numba stamps its cache with the caller's file alone, and would keep stale callees.
        compiled._cache._cache_file._source_stamp = fingerprint(Path(function.__code__.co_filename))
    return cast(F, compiled)


@cache
def fingerprint(path: Path) -> str:
    """Hash a source file together with every kernel file that it imports, at any depth."""
    source = path.read_text(encoding="utf-8")
    imported = (
        Path(__file__).parent.joinpath(*name.split(".")).with_suffix(".py")
        for name in _IMPORT.findall(source)
    )
    return hashlib.sha256("".join([source, *map(fingerprint, imported)]).encode()).hexdigest()
