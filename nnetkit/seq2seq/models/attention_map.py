"""A picture of where in the source each word of a translation looked."""

from __future__ import annotations

from html import escape
from typing import Any

from nnetkit.seq2seq.models.translator import Translator
from nnetkit.seq2seq.models.vocabulary import END

_CELL, _LETTER = 22, 8  # pixels


def _label(text: str) -> str:
    return escape("".join(each if each.isprintable() else "?" for each in text))


def attention_svg(translator: Translator, source: Any) -> str:
    """A row for each token of the translation, and a column for each position in the source."""
    model = translator.model
    best, weights = translator.attention(source)
    rows = [model.target_vocabulary.piece(number) for number in best.ids]
    if vocabulary := model.source_vocabulary:
        columns = [vocabulary.piece(number) for number in [*vocabulary.encode(source), END]]
    else:
        columns = [str(n * model.settings.subsampling) for n in range(weights.shape[1])]
    left, top = (_LETTER * max(map(len, labels)) + _CELL for labels in (rows, columns))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + _CELL * (len(columns) + 1)}" '
        f'height="{top + _CELL * (len(rows) + 1)}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for column, text in enumerate(columns):
        place = f"translate({left + _CELL * column + 15} {top - 6}) rotate(-90)"
        lines.append(f'<text transform="{place}">{_label(text)}</text>')
    for row, text in enumerate(rows):
        y = top + _CELL * row
        lines.append(f'<text x="{left - 6}" y="{y + 15}" text-anchor="end">{_label(text)}</text>')
        lines += [
            f'<rect x="{left + _CELL * column}" y="{y}" width="{_CELL}" height="{_CELL}" '
            f'fill="#14468c" fill-opacity="{weight:.3f}" stroke="#e4e4e4"/>'
            for column, weight in enumerate(weights[row])
        ]
    return "\n".join([*lines, "</svg>\n"])
