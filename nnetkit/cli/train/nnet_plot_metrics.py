from __future__ import annotations

from nnetkit.base.errors import NnetkitError
from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.recipe.curves import draw_curves
from nnetkit.recipe.records import read_records
from nnetkit.recipe.run_folder import plain_path


@tool(
    usage="<exp-dir|metrics.jsonl>... <picture>",
    example="nnet-plot-metrics exp/small exp/large curves.png",
    arguments=(2, ANY_NUMBER),
)
def main(arguments: list[str]) -> None:
    """Draw the learning curves of training runs, finished or not, as .png, .svg or .pdf.

    It needs the extra 'plot'.
    """
    *sources, picture = map(plain_path, arguments)
    runs = {}
    for source in sources:
        path = source / "metrics.jsonl" if source.is_dir() else source
        if not (records := read_records(path)):
            raise NnetkitError(f"{path} is empty, so there is nothing to draw yet")
        runs[str(source) if len(sources) > 1 else ""] = records
    draw_curves(runs, picture)
