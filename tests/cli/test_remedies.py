"""The table of remedies and the library's codes stay in step."""

import ast
import re
from pathlib import Path

import causalbayes as cb
from causalbayes.cli.remedies import REMEDIES
from causalbayes.common.findings import UNCONVERGED

PYTHON = re.compile(r"\w=|\w\(|\b(cb|pd|adata|study|posterior|Study|causalbayes)\.\w")
CALLS = [
    node
    for path in Path(cb.__file__).parent.rglob("*.py")
    if path.parent.name != "cli"
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    if isinstance(node, ast.Call)
]
# No command can lead to these.
PYTHON_ONLY = {"needs_dag", "no_condition", "unlabelled_matrix"}


def words(node):
    """Return a literal's text, with a wildcard for each part that is filled in."""
    if isinstance(node, ast.JoinedStr):
        return "".join(words(part) or ".+" for part in node.values)
    return node.value if isinstance(node, ast.Constant) else None


def coded():
    """Yield the code, the fault and the remedy of each message."""
    for call in CALLS:
        given = {keyword.arg: words(keyword.value) for keyword in call.keywords}
        texts = [*map(words, call.args), None, None, None]
        if ast.unparse(call.func) == "Finding" and texts[0]:
            yield texts[0], texts[1] or "", texts[2] or ""
        elif given.get("code"):
            yield given["code"], texts[0] or "", given.get("remedy") or ""


def test_each_entry_has_a_code_in_the_library():
    codes = [re.sub(r"^\.\+", UNCONVERGED, code) for code, *_ in coded()]
    assert [name for name in REMEDIES if not any(re.fullmatch(c, name) for c in codes)] == []


def test_no_coded_message_speaks_python_to_the_command_line():
    shown = [
        (code, fault if code in REMEDIES else f"{fault} {remedy}")
        for code, fault, remedy in coded()
        if code not in PYTHON_ONLY and ".+" not in code
    ]
    assert not [code for code, text in [*shown, *REMEDIES.items()] if PYTHON.search(text)]
