"""One pair's nine cells: their means as three lines, over the 3 x 3 table with the same columns."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from gpuscan.reporting import svg

_WIDTH, _HEIGHT = 360, 412
_LEFT, _RIGHT, _TOP, _BOTTOM = 96, 351, 12, 212
_TABLE_TOP, _ROW_HEIGHT = 258, 42
_COLUMN_WIDTH = (_RIGHT - _LEFT) / 3
_DODGE = 7  # pixels between the three lines, so that their error bars do not cover each other
_INTERVAL = 1.96  # standard errors
_LINES = (("circle", svg.INK, "none"), ("square", svg.BLUE, "6 3"), ("triangle", svg.VERMILION, "2 2"))
_LOW_RGB, _HIGH_RGB = np.array([110, 180, 230]), np.array([240, 170, 70])


def genotype_names(alleles: Sequence[str], *, longest: int = 3) -> list[str]:
    """The names of 0, 1 and 2 copies of A1."""
    if alleles[0] == alleles[1]:
        return ["2", "1", "0"]  # The source has no alleles, and its own numbers count A2.
    counted, other = (svg.shortened(allele, longest) for allele in alleles)
    if counted == other:
        counted, other = "A1", "A2"
    return [f"{other}/{other}", f"{counted}/{other}", f"{counted}/{counted}"]


def value_title(trait: str, *, binary: bool, rank_normal: bool, adjusted: bool) -> str:
    """What a cell's value is."""
    if binary:
        return "Share of cases"
    scale = ["rank-normal"] * rank_normal + ["adjusted"] * adjusted
    return (
        f"{svg.shortened(trait, 30 - 9 * len(scale))} ({', '.join(scale)})"
        if scale
        else svg.shortened(trait, 30)
    )


def draw_cells(pair: Mapping[str, Any], title: str, *, binary: bool) -> Markup:
    """Draw an entry of a record's `top_pairs`. A cell whose mean is None shows only its count.

    Beside such a cell the record holds the other means only to about their standard errors.
    """
    counts = np.array(pair["counts"], np.int64)
    means, errors = (np.array(pair[key], np.float64) for key in ("means", "standard_errors"))
    reach = _INTERVAL * np.nan_to_num(errors)
    lows, highs = _wilson(means, counts) if binary else (means - reach, means + reach)
    shown = np.isfinite(means)
    low, high = (lows[shown].min(), highs[shown].max()) if shown.any() else (0.0, 1.0)
    margin = 0.06 * (high - low) if high - low > 1e-9 * abs(high) else 0.1 * abs(high) or 1.0
    y = svg.Scale(low - margin, high + margin, _BOTTOM, _TOP)
    resolution = 10.0 ** math.floor(math.log10((y.high - y.low) / 20))

    snp1, snp2 = pair["snp1"], pair["snp2"]
    columns = [_LEFT + _COLUMN_WIDTH * (copies + 0.5) for copies in range(3)]
    ticks = y.ticks(7)
    title_size = svg.FONT_SIZE * min((_TOP + _BOTTOM) / svg.text_width(title), 1)
    parts = [
        svg.grid(ticks, _LEFT, _RIGHT),
        svg.line([(_LEFT, _TOP), (_LEFT, _BOTTOM), (_RIGHT, _BOTTOM)], svg.MUTED),
        svg.left_ticks(ticks, _LEFT),
        svg.bottom_ticks(list(zip(columns, genotype_names(pair["alleles1"]), strict=True)), _BOTTOM),
        svg.upright_label(16, (_TOP + _BOTTOM) / 2, title, font_size=title_size),
        svg.label(columns[1], _BOTTOM + 36, svg.shortened(snp1, 30)),
        svg.upright_label(16, _TABLE_TOP + 1.5 * _ROW_HEIGHT, svg.shortened(snp2, 20)),
    ]
    for row, (shape, colour, dashes) in enumerate(_LINES):
        at = [(copies, columns[copies] + (row - 1) * _DODGE) for copies in np.flatnonzero(shown[:, row])]
        points = [(x, y(means[copies, row])) for copies, x in at]
        parts.append(svg.line(points, colour, stroke_width=1.6, stroke_dasharray=dashes))
        parts += [
            svg.line([(x, y(lows[copies, row])), (x, y(highs[copies, row]))], colour) for copies, x in at
        ]
        parts += [svg.marker(shape, *point, 4, fill=colour) for point in points]
        middle = _TABLE_TOP + (row + 0.5) * _ROW_HEIGHT
        parts.append(svg.marker(shape, _LEFT - 11, middle, 4, fill=colour))
        name = genotype_names(pair["alleles2"])[row]
        parts.append(svg.label(_LEFT - 21, middle + 4.5, name, anchor="end", font_size=13 - len(name) // 3))
    parts.append(_table(counts, means, resolution))
    note = "Bars: 95% intervals" + ". Values are coarsened" * bool(counts[~shown].any())
    parts.append(svg.label(columns[1], _HEIGHT - 10, note, font_size=11, fill=svg.MUTED))
    return svg.figure(_WIDTH, _HEIGHT, f"{title} by the genotypes of {snp1} and {snp2}", *parts)


def _wilson(shares: Any, counts: Any) -> tuple[Any, Any]:
    """Wilson's interval, which stays within 0 and 1 and has a width even in a cell with no cases."""
    pull = _INTERVAL**2 / np.maximum(counts, 1)
    reach = np.sqrt(pull * shares * (1 - shares) + pull**2 / 4)
    return (shares + pull / 2 - reach) / (1 + pull), (shares + pull / 2 + reach) / (1 + pull)


def _table(counts: Any, means: Any, resolution: float) -> Markup:
    """The cells, orange above the mean of those shown and blue below it."""
    shown = np.isfinite(means)
    excess = means - (np.average(means[shown], weights=counts[shown]) if shown.any() else 0)
    largest = max(np.abs(excess[shown]).max(initial=0), resolution)
    parts = []
    for (column, row), count in np.ndenumerate(counts):
        x, y = _LEFT + column * _COLUMN_WIDTH, _TABLE_TOP + row * _ROW_HEIGHT
        if shown[column, row]:
            fill, value = _shade(excess[column, row] / largest), svg.rounded(means[column, row], resolution)
        else:
            fill, value = svg.WASH, "not shown" if count else "\N{EN DASH}"
        style = {"font_weight": "bold"} if shown[column, row] else {"fill": svg.MUTED}
        middle = x + _COLUMN_WIDTH / 2
        parts += [
            svg.tag("rect", x=x, y=y, width=_COLUMN_WIDTH, height=_ROW_HEIGHT, fill=fill, stroke=svg.RULE),
            svg.label(middle, y + 18, value, **style),
            svg.label(middle, y + 34, f"n = {count:,}", font_size=11.5),
        ]
    return svg.joined(parts)


def _shade(strength: float) -> str:
    full = _HIGH_RGB if strength > 0 else _LOW_RGB
    return "#" + bytes(np.round(255 + abs(strength) * (full - 255)).astype(np.uint8)).hex()
