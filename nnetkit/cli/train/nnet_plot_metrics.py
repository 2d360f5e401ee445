from __future__ import annotations

from pathlib import Path

from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.recipe.curves import draw_curves
from nnetkit.recipe.records import read_records


@tool(
    usage="<exp-dir|metrics.jsonl>... <picture>",
    example="nnet-plot-metrics exp/small exp/large curves.png",
    arguments=(2, ANY_NUMBER),
)
def main(arguments: list[str]) -> None:
    """Draw the learning curves of training runs, finished or not, as .png, .svg or .pdf.

    It needs the extra 'plot'.
    """
    *sources, picture = map(Path, arguments)
    runs = {
        str(source) if len(sources) > 1 else "": read_records(
            source / "metrics.jsonl" if source.is_dir() else source
        )
        for source in sources
    }
    draw_curves(runs, picture)
