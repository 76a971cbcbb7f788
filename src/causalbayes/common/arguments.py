"""Checks of names and options, with messages that say how to mend them."""

import difflib
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real

from causalbayes.errors import InputError

_LISTED = 12


def listing(names: Iterable[object]) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(name) for name in names]
    rest = len(quoted) - _LISTED
    return ", ".join(quoted[:_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def locate(name: object, known: Sequence[str], where: str, kind: str = "variable") -> int:
    """Return the position of a name, or raise an error that suggests the nearest one."""
    text = str(name)
    for spelling in text, re.sub(r"^(-?\d+)\.0$", r"\1", text):  # 1.0 finds the label 1.
        if spelling in known:
            return known.index(spelling)
    folded = {candidate.strip().casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(text.strip().casefold(), folded, n=1, cutoff=0.5)
    hint = f"Did you mean {folded[nearest[0]]!r}? " if nearest else ""
    raise InputError(f"{where}: there is no {kind} {text!r}. {hint}Choose from {listing(known)}.")


def as_names(names: Iterable[object] | str, where: str) -> tuple[str, ...]:
    """Return one name or several as a tuple of distinct strings."""
    if isinstance(names, set | frozenset):  # Their order changes from one process to the next.
        names = sorted(map(str, names))
    if not isinstance(names, Iterable):
        raise TypeError(f"{where} must be a name or a list of names, not {names!r}.")
    texts = (names,) if isinstance(names, str) else tuple(map(str, names))
    if repeated := [name for name, count in Counter(texts).items() if count > 1]:
        raise InputError(f"{where}: {listing(repeated)} appears more than once. Keep one of each.")
    return texts


def default_names(count: int) -> tuple[str, ...]:
    """Name the columns of an unlabelled array."""
    return tuple(f"x{column}" for column in range(count))


def check_choice(value: object, choices: Collection[str | None], argument: str) -> None:
    """Refuse an option that is not among the choices."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise InputError(f"{argument}={value!r} is not known. Choose from {listing(choices)}.")


def check_count(value: object, argument: str, minimum: int = 1) -> int:
    """Return a whole number that is at least the minimum."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{argument} must be a whole number, not {value!r}.")
    if int(value) < minimum:
        raise InputError(f"{argument} must be at least {minimum}, not {value}.")
    return int(value)


def check_number(
    value: object,
    argument: str,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    closed: bool = False,
) -> float:
    """Return a finite number between the bounds, which it may equal only if `closed`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{argument} must be a number, not {value!r}.")
    number = float(value)
    if not (math.isfinite(number) and (low <= number <= high if closed else low < number < high)):
        bounds = f"[{low:g}, {high:g}]" if closed else f"({low:g}, {high:g})"
        raise InputError(f"{argument} must be a finite number in {bounds}, not {value}.")
    return number


def check_type(value: object, kind: type, argument: str) -> None:
    """Refuse a value of the wrong type."""
    if not isinstance(value, kind):
        raise TypeError(f"{argument} must be a {kind.__name__}, not {type(value).__name__}.")
