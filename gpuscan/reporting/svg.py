"""The few SVG parts that the figures are made of.

Figures use no style sheet, so that drawing programs and converters show them as a browser does.
Any string that is not `Markup` is escaped.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

# The hues are Okabe and Ito's, which colour-blind readers can tell apart. Shapes repeat what they say.
BLUE, SKY, VERMILION = "#0072b2", "#56b4e9", "#d55e00"
INK, MUTED, GREY, RULE, WASH = "#1c2530", "#586472", "#9aa4af", "#d5dae0", "#f1f3f6"

FONT_SIZE = 13
_CHARACTER_WIDTH = 0.6  # of the font size; generous for Arial
_TICK = 4
# XML has no way to write these. The surrogates stand for bytes of a file name that were not UTF-8.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Scale:
    """A linear map from the values `low` to `high` onto the pixels `start` to `stop`."""

    low: float
    high: float
    start: float
    stop: float

    def __call__(self, value: float) -> float:
        return self.start + (value - self.low) / (self.high - self.low) * (self.stop - self.start)

    def ticks(self, most: int = 6) -> list[tuple[float, str]]:
        """The pixels and labels of round values."""
        least_step = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(least_step))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= least_step)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self(step * multiple), rounded(step * multiple, step)) for multiple in multiples]


def rounded(value: float, resolution: float) -> str:
    """A number with the digits down to `resolution`, and a true minus sign."""
    last_digit = math.floor(math.log10(resolution) + 1e-9)
    value = round(value, -last_digit)
    if last_digit >= -4 and abs(value) < 1e7:
        text = f"{value:z.{max(-last_digit, 0)}f}"
    else:
        text = f"{value:z.12g}"
    return text.replace("-", "\N{MINUS SIGN}")


def writable(text: str) -> str:
    return _UNWRITABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def text_width(text: str, size: float = FONT_SIZE) -> float:
    return len(text) * size * _CHARACTER_WIDTH


def shortened(text: str, most: int) -> str:
    """A name cut in its middle, since IDs and alleles often differ only at one end."""
    if len(text) <= most:
        return text
    head = most // 2
    return f"{text[:head]}\N{HORIZONTAL ELLIPSIS}{text[len(text) - (most - head - 1) :]}"


def joined(parts: Iterable[str]) -> Markup:
    return Markup("").join(parts)


def tag(name: str, /, *children: str, **attributes: str | float) -> Markup:
    """An element. An underscore in an attribute's name stands for a hyphen."""
    pairs = "".join(f' {key.replace("_", "-")}="{_attribute(value)}"' for key, value in attributes.items())
    return Markup(f"<{name}{pairs}>{joined(children)}</{name}>" if children else f"<{name}{pairs}/>")


def _attribute(value: str | float) -> str:
    return escape(value) if isinstance(value, str) else f"{value:.5g}"


def label(x: float, y: float, *text: str, anchor: str = "middle", **attributes: str | float) -> Markup:
    return tag("text", *text, x=x, y=y, text_anchor=anchor, **attributes)


def upright_label(x: float, y: float, *text: str, font_size: float = FONT_SIZE) -> Markup:
    return label(x, y, *text, transform=f"rotate(-90 {x:.5g} {y:.5g})", font_size=font_size)


def line(points: Iterable[tuple[float, float]], stroke: str, **attributes: str | float) -> Markup:
    return tag("polyline", points=coordinates(points), fill="none", stroke=stroke, **attributes)


def coordinates(points: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def marker(shape: str, x: float, y: float, radius: float, *children: str, **style: str | float) -> Markup:
    """A circle, square or triangle of about the same area."""
    if shape == "circle":
        return tag("circle", *children, cx=round(x, 1), cy=round(y, 1), r=round(radius, 1), **style)
    corners = {
        "square": ((-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9)),
        "triangle": ((0, -1.3), (1.25, 0.9), (-1.25, 0.9)),
    }[shape]
    points = coordinates((x + radius * across, y + radius * down) for across, down in corners)
    return tag("polygon", *children, points=points, **style)


def bottom_ticks(ticks: Sequence[tuple[float, str]], y: float) -> Markup:
    return joined(line([(x, y), (x, y + _TICK)], MUTED) + label(x, y + 18, text) for x, text in ticks)


def left_ticks(ticks: Sequence[tuple[float, str]], x: float) -> Markup:
    return joined(
        line([(x - _TICK, y), (x, y)], MUTED) + label(x - 7, y + 4.5, text, anchor="end") for y, text in ticks
    )


def grid(ticks: Sequence[tuple[float, str]], left: float, right: float) -> Markup:
    return joined(line([(left, y), (right, y)], RULE, stroke_width=0.6) for y, _ in ticks)


def figure(width: int, height: int, description: str, *parts: str) -> Markup:
    """A whole figure, valid both as a file and inside a page."""
    drawing = tag(
        "svg",
        tag("rect", width=width, height=height, fill="#fff"),
        *parts,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width} {height}",
        width=width,
        height=height,
        role="img",
        aria_label=description,
        font_family="Arial, Helvetica, Liberation Sans, sans-serif",
        font_size=FONT_SIZE,
        fill=INK,
    )
    return Markup(writable(str(drawing)))
