"""Printing. Remedies are reworded for the command line, and names cannot steer the terminal."""

import json
import re
import sys
from typing import Any, TextIO

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_CAUTION = re.compile(r"^Caution: .*", re.MULTILINE)
_QUOTED = re.compile(r"((?<!\w)'[^'\n]*'(?!\w))")
_FLAGS = {"variables": "columns", "interventions": "target"}
_ARGUMENT = re.compile(
    r"\b(columns|condition|covariates|decimal|encoding|header_row|interventions|lambda_value"
    r"|layer|match_case|max_parents|method|missing|separator|sheet|transform|variables)"
    r'=(?:True|"([^"]+)"|([\d.]*\d)|(?=[\s.,]))'
)
_PHRASES = {
    "interventions needs": "A target needs",
    "use Study.from_mask": "use --mask",
    "Label the conditions in a Study and name the targets": "Use --condition and --target",
    'astype("category") or pd.qcut': "--factors",
    "Study.from_partitions": "--out-of-core",
    "or drop it.": "or leave it out with --exclude.",
    "causalbayes.bag": "causalbayes.bag in Python",
    "Use study.sample, or load": "Load",
}


def say(*parts: object) -> None:
    """Print results as paragraphs. Only cautions are reworded, as the rest holds bare names."""
    text = "\n\n".join(map(str, parts))
    _write(_CAUTION.sub(lambda line: reworded(line[0]), text), sys.stdout)


def say_json(value: Any) -> None:
    """Print a result for programs; a table becomes a list of records."""
    print(json.dumps(value, indent=2, allow_nan=False, default=_plain))


def complain(kind: str, message: str) -> None:
    """Print one line on standard error."""
    _write(f"{kind}: {' '.join(reworded(message).split())}", sys.stderr)


def reworded(text: str) -> str:
    """Write the API's arguments as options: missing="drop" becomes --missing drop.

    Names in single quotes are the user's, and stay as they are.
    """
    parts = _QUOTED.split(text)
    parts[::2] = map(_with_options, parts[::2])
    return "".join(parts)


def _with_options(text: str) -> str:
    def flag(match: re.Match[str]) -> str:
        name, value = _FLAGS.get(match[1], match[1]).replace("_", "-"), match[2] or match[3]
        return f"--{name} {value if value.strip('.,') else repr(value)}" if value else f"--{name}"

    for phrase, replacement in _PHRASES.items():
        text = text.replace(phrase, replacement)
    return _ARGUMENT.sub(flag, text)


def _write(text: str, stream: TextIO) -> None:
    text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    print(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding), file=stream)


def _plain(table: Any) -> Any:
    return (
        table.astype(object).where(table.notna() & (table != float("inf")), None).to_dict("records")
    )
