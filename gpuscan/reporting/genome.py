"""The analysed chromosomes laid end to end along one axis."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuscan.reporting import svg

LABEL_SIZE = 11
_LONGEST_NAME = 12
_NARROWEST_BAND = 2.0  # pixels; finer stripes would only shimmer
_UNITS = ((1e6, "Mb"), (1e3, "kb"), (1.0, "bp"))


class GenomeAxis:
    """Maps a chromosome and a position to a pixel from 0 to `length`.

    A chromosome is as wide as the span of its SNPs. One whose SNPs share one position, as in a file with
    no map, gets a width for its number of SNPs, and they all lie at its middle.
    """

    def __init__(self, chromosomes: Sequence[Mapping[str, Any]], length: float) -> None:
        table = pd.DataFrame(chromosomes)
        self._names = pd.Index(table["name"], dtype=object)
        self._starts, snps = table["start"].to_numpy(np.float64), table["snps"].to_numpy(np.float64)
        spans = table["end"].to_numpy(np.float64) - self._starts
        self._mapped = spans > 0
        spacing = spans.sum() / snps[self._mapped].sum() if self._mapped.any() else 1.0
        widths = np.where(self._mapped, spans, snps * spacing)
        self._per_base = length / widths.sum()
        self._edges = np.append(0, widths.cumsum()) * self._per_base
        self._middles = (self._edges[:-1] + self._edges[1:]) / 2
        self.length = length

        self._by_position = len(table) == 1 and bool(self._mapped[0])
        self._unit, unit_name = next(unit for unit in _UNITS if unit[0] <= max(spans[0], 1))
        only = f"Chromosome {svg.shortened(self._names[0], 30)} ({unit_name})"
        self.title = only if self._by_position else "Chromosome"

    def place(self, chromosomes: "pd.Series[Any]", positions: "pd.Series[Any]") -> NDArray[np.float64]:
        codes, names = chromosomes.factorize()
        which = self._names.get_indexer(names.astype(object))[codes]
        pixels = self._edges[which] + (positions.to_numpy(np.float64) - self._starts[which]) * self._per_base
        return np.asarray(
            np.clip(np.where(self._mapped[which], pixels, self._middles[which]), 0, self.length)
        )

    def bands(self) -> list[tuple[float, float]]:
        """The start and width of every other chromosome, for shading."""
        widths = np.diff(self._edges)
        return [(self._edges[at], widths[at]) for at in np.flatnonzero(widths >= _NARROWEST_BAND)[1::2]]

    def labels(self, *, stacked: bool) -> list[tuple[float, str]]:
        """Pixels and texts that do not collide, side by side or `stacked`; wide chromosomes come first."""
        if self._by_position:
            low = self._starts[0] / self._unit
            return svg.Scale(low, low + self.length / self._per_base / self._unit, 0, self.length).ticks()
        placed: list[tuple[float, float, str]] = []
        for at in np.argsort(-np.diff(self._edges), kind="stable")[: int(self.length)]:
            name, middle = svg.shortened(self._names[at], _LONGEST_NAME), self._middles[at]
            reach = (LABEL_SIZE if stacked else svg.text_width(name, LABEL_SIZE)) / 2 + 1
            if all(abs(middle - other) >= reach + other_reach for other, other_reach, _ in placed):
                placed.append((middle, reach, name))
        return sorted((middle, name) for middle, _, name in placed)
