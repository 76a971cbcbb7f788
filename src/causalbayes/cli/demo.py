"""A first run that needs no files."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

import causalbayes as cb
from causalbayes.cli.remedies import advised
from causalbayes.cli.terminal import say

_REFERENCE = "sachs_reconstructed17"
_INTRODUCTION = """\
Sachs et al. (2005) measured 11 signalling molecules in 7,466 T cells, under 7 reagents and
2 control conditions.

Each reagent is given by the bare name of its target, so the data decide whether it did nothing,
shifted the target, changed its equation or cut it off, and what else it changed. Asserting the
wrong kind reverses arrows with certainty. The values become normal scores, because even their logs
are far from Gaussian, and the model would take outliers for changed mechanisms."""


def demo(
    figure: Annotated[Path, typer.Option(help="Where to draw the graph.")] = Path("sachs.png"),
) -> None:
    """Fit the Sachs data, compare the edges with the published graph, and draw them."""
    say(_INTRODUCTION + "\n")
    from causalbayes.cli.outputs import draw_graph, writing
    from causalbayes.posterior.summaries import one_row_a_pair

    with writing([Path(str(files("causalbayes_data") / "sachs"))], figure=figure) as write:
        sachs = cb.datasets.sachs()
        study = cb.Study(sachs.data, "condition", sachs.targets, transform="normal_scores")
        post, reference = cb.discover(study), sachs.references[_REFERENCE]
        title = f"Sachs, against {_REFERENCE}"
        write("figure", lambda path: draw_graph(post, path, reference=reference, title=title))

    edges = one_row_a_pair(post.edges()).query("adjacency > 0.5").drop(columns="adjacency")
    verdicts = {(effect, cause): "reversed" for cause, effect in reference.directed_edges}
    verdicts |= dict.fromkeys(reference.directed_edges, "agrees")
    pairs = zip(edges["cause"], edges["effect"], strict=True)
    edges["reference"] = [verdicts.get(pair, "extra") for pair in pairs]
    counts = cb.metrics.expected_counts(post, reference)
    say(
        "The likely edges\n" + edges.round(3).to_string(index=False),
        "What each reagent did to its target\n"
        + post.treatments().drop(columns="declared").round(2).to_string(index=False),
        *(f"Caution: {caution}" for caution in advised(post.findings)),
        f"Against {_REFERENCE!r}, the authors' own graph of 17 arrows, the expected counts are\n"
        f"{counts['right']:.1f} right, {counts['reversed']:.1f} reversed, {counts['extra']:.1f} "
        f"extra and {counts['missing']:.1f} missing. The expected structural Hamming distance is "
        f"{cb.metrics.expected_shd(post, reference):.1f};\nthe empty graph's is 17.",
        "Most reagents change many molecules beside their targets, so the directions rest on\n"
        "little, however sure they look. `causalbayes check` tests a fit for such faults.",
        f"Wrote {figure}",
    )
