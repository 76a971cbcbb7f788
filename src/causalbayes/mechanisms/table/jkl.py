"""The .jkl format for local scores.

The first line holds the number of variables. Each variable then has a line "name sets", followed by
one line "score size parent parent ..." for each of its parent sets. A "#" that stands first
on a line, or after a space, starts a remark.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from causalbayes.common.arguments import listing
from causalbayes.common.files import FilePath, check_suffix, replacing
from causalbayes.errors import FileFormatError, InputError

type Entry = tuple[list[str], float]

_REMARK = re.compile(r"(?:^|\s)#.*")


def read(path: FilePath) -> dict[str, list[Entry]]:
    """Return each variable's (parents, score) entries."""
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FileFormatError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    lines = _Lines(path, text)
    scores: dict[str, list[Entry]] = {}
    for _ in range(lines.count(lines.take("the number of variables", 1)[0])):
        name, sets = lines.take("a variable's name and its number of parent sets", 2)
        if name in scores:
            raise lines.error("a variable that has not been listed yet")
        scores[name] = [lines.entry() for _ in range(lines.count(sets))]
    lines.finish()
    return scores


def write(path: FilePath, scores: Mapping[str, Mapping[tuple[str, ...], float]]) -> None:
    """Write each variable's scores by parent set."""
    if unfit := [name for name in scores if name.split() != [name] or name.startswith("#")]:
        raise InputError(
            f"A .jkl name cannot be empty, start with # or hold spaces: rename {listing(unfit)}."
        )
    check_suffix(path, (".jkl", ".txt"))
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        print(len(scores), file=file)
        for name, entries in scores.items():
            print(name, len(entries), file=file)
            for parents, score in entries.items():
                print(repr(score), len(parents), *parents, file=file)


class _Lines:
    """The lines of a file less blanks and remarks, with errors that say where reading stopped."""

    def __init__(self, path: FilePath, text: str) -> None:
        self._path, self._place, self._wanted = path, "is empty", ""
        lines = (_REMARK.sub("", line) if "#" in line else line for line in text.splitlines())
        self._lines: Iterator[tuple[int, str]] = (
            (number, line) for number, line in enumerate(lines, 1) if line.strip()
        )

    def take(self, wanted: str, fields: int | None = None) -> list[str]:
        number, line = next(self._lines, (0, ""))
        self._place = f"line {number} reads {line.strip()[:60]!r}" if number else "ends early"
        self._wanted, words = wanted, line.split()
        if not words or fields not in (None, len(words)):
            raise self.error(wanted)
        return words

    def count(self, word: str) -> int:
        if not (word.isdecimal() and len(word) < 19):
            raise self.error(self._wanted)
        return int(word)

    def entry(self) -> Entry:
        words = self.take("a score, a number of parents, and that many parents")
        if len(words) < 2 or self.count(words[1]) != len(words) - 2:
            raise self.error(self._wanted)
        try:
            return words[2:], float(words[0])
        except ValueError:
            raise self.error("a score with a decimal point, such as -12.5") from None

    def finish(self) -> None:
        for number, _ in self._lines:
            self._place = f"goes on at line {number}"
            raise self.error("the end of the file; check the counts of variables and parent sets")

    def error(self, wanted: str) -> FileFormatError:
        return FileFormatError(f"{self._path} {self._place}. A .jkl file needs {wanted}.")
