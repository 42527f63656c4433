"""Figures as the bytes of SVG, PDF or PNG files."""

from collections.abc import Callable

from gpuscan.runtime.errors import InputError

_PNG_PPI = 300


def converter(figure_format: str) -> Callable[[str], bytes]:
    """The function from an SVG document to a file's contents. Ask for it before the work: it may refuse."""
    if figure_format == "svg":
        return str.encode
    try:
        import vl_convert
    except ImportError:
        raise InputError(
            f"Figures as {figure_format.upper()} need the package vl-convert-python. Install it with "
            "`pip install vl-convert-python`, or use --figures svg."
        ) from None
    if figure_format == "pdf":
        return vl_convert.svg_to_pdf
    return lambda drawing: vl_convert.svg_to_png(drawing, ppi=_PNG_PPI)
