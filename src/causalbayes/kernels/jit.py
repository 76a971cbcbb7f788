"""The decorators that compile kernels."""

import signal
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, cast, get_origin

import numba
import numpy as np
from numba.core.registry import CPUDispatcher

from causalbayes.errors import UnavailableError
from causalbayes.kernels.cache import KernelCache

# Numba compiles a callee once more for each literal that reaches it, unless it is wrapped in this.
plain_int = cast(Callable[[int], int], np.int64)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function on first use, release the GIL in it, and cache it on disk."""
    return _compile(function)


def reordering_kernel[F: Callable[..., Any]](function: F) -> F:
    """Like `kernel`, and let sums be reordered so that they vectorise. Infinities still work."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def subroutine[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile a function that only kernels call; with no Python wrapper, it compiles faster."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(F, numba.njit(**options)(function))


def fma_subroutine[F: Callable[..., Any]](function: F) -> F:
    """Like `subroutine`, and allow fused multiply-add instructions."""
    return subroutine(function, fastmath={"contract"})


def no_alloc_subroutine[F: Callable[..., Any]](function: F) -> F:
    """Like `subroutine`, for a function that allocates nothing and so need not count references."""
    return subroutine(function, _nrt=False)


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
    if numba.config.DISABLE_JIT:
        return cast(F, wraps(function)(lambda *arguments: _refuse_to_interpret()))
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    returned = function.__annotations__.get("return")
    if get_origin(returned) is tuple or hasattr(returned, "_fields"):
        compiled.__class__ = _DefersInterrupts
    compiled._cache = KernelCache(function)
    return cast(F, compiled)


def _refuse_to_interpret() -> None:
    """Kernels rely on integers that wrap around and on raw pointers, which Python lacks."""
    raise UnavailableError("causalbayes needs Numba's compiler. Unset NUMBA_DISABLE_JIT.")
