"""A first run that needs no files."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

import causalbayes as cb
from causalbayes.cli.remedies import advised
from causalbayes.cli.terminal import say

_REFERENCE = "sachs_reconstructed17"
_COLUMNS = ("cause", "effect", "probability", "reverse", "identifiable", "hidden", "loop")
_INTRODUCTION = """\
Sachs et al. (2005) measured 11 signalling molecules in 7,466 T cells, under 7 reagents and
2 control conditions.

The fit uses the defaults, on log(intensity + 10). Each reagent is given by the bare name of its
target, so the data decide what it did. The model allows hidden causes and loops."""
_READING = """\
Take the cautions seriously. These cells suit the model only roughly, so trust the pairs more than
their directions, even the sure ones. Where `identifiable` is False no reagent tested the arrow, and
`hidden` is the probability that the pair shares an unmeasured cause. `causalbayes check` tests a
fit further."""


def demo(
    figure: Annotated[Path, typer.Option(help="Where to draw the graph.")] = Path("sachs.png"),
) -> None:
    """Fit the Sachs data, compare the edges with the published graph, and draw them."""
    say(_INTRODUCTION + "\n")
    from causalbayes.cli.outputs import draw_graph, writing
    from causalbayes.posterior.refits import SURE
    from causalbayes.posterior.summaries import one_row_a_pair

    with writing([Path(str(files("causalbayes_data") / "sachs"))], figure=figure) as write:
        sachs = cb.datasets.sachs()
        study = cb.Study(sachs.data, "condition", sachs.targets)
        post, reference = cb.discover(study), sachs.references[_REFERENCE]
        title = f"Sachs, against {_REFERENCE}"
        write("figure", lambda path: draw_graph(post, path, reference=reference, title=title))

    edges = one_row_a_pair(post.edges()).query("adjacency > 0.5").filter(_COLUMNS)
    verdicts = {(effect, cause): "reversed" for cause, effect in reference.directed_edges}
    verdicts |= dict.fromkeys(reference.directed_edges, "agrees")
    pairs = zip(edges["cause"], edges["effect"], strict=True)
    edges["reference"] = [verdicts.get(pair, "extra") for pair in pairs]
    sure = edges.loc[edges["probability"] > SURE, "reference"].tolist()
    say(
        "The likely edges\n" + edges.round(3).to_string(index=False),
        "What each reagent did to its target\n"
        + post.treatments().drop(columns="declared").round(2).to_string(index=False),
        f"The reference is {_REFERENCE!r}, the authors' own graph of 17 arrows. Of the\n"
        f"{len(sure)} edges with an arrow above {SURE}, it has {sure.count('agrees')} as found, "
        f"{sure.count('reversed')} reversed, and lacks {sure.count('extra')}.",
        *(f"Caution: {caution}" for caution in advised(post.findings)),
        *post.fit.notes[:1],
        _READING,
        f"Wrote {figure}",
    )
