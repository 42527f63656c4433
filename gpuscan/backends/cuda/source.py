"""The text that is compiled for a variant: its kernels, and the screen's bounds written out as C++."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from gpuscan.backends import screen
from gpuscan.backends.cuda.variants import Variant
from gpuscan.backends.limits import Limits
from gpuscan.backends.trace import Kind, Traced

_OPERATIONS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "maximum": "fmaxf({}, {})",
    "minimum": "fminf({}, {})",
    "reciprocal": "fast_reciprocal({})",
    "sqrt": "fast_sqrt({})",
    "log": "logf({})",
    "greater_equal": "{} >= {}",
    "if_true": "{} ? {} : 0.0f",
    "to_float": "float({})",
}


def kernel_folder() -> Path:
    """Where the .cu files are: inside an installed package, or beside it in a checkout."""
    installed = find_spec("gpuscan.kernels")
    return (
        Path(installed.origin).parent
        if installed and installed.origin
        else Path(__file__).parents[3] / "kernels"
    )


def variant_source(variant: Variant) -> str:
    """A translation unit that needs only `kernel_folder` on its include path."""
    macros = [f"#define {name} {value}" for name, value in variant.macros.items()]
    margins = [_margin_function(margin, variant) for margin in screen.MARGINS]
    return "\n".join([*macros, f'#include "{variant.file_name}"', *margins, ""])


class _CppWriter:
    def __init__(self) -> None:
        self.names: dict[tuple[Kind, str], str] = {}

    def constant(self, value: float) -> str:
        return f"{np.float32(value):.9e}f"

    def apply(self, operation: str, kind: Kind, *operands: str) -> str:
        return self.names.setdefault((kind, _OPERATIONS[operation].format(*operands)), f"v{len(self.names)}")


def _margin_function(margin: Callable[..., Traced], variant: Variant) -> str:
    writer = _CppWriter()

    def read(text: str, kind: Kind = "float") -> Traced:
        return Traced(writer, text, kind)

    def products(field: str) -> screen.Grid:
        planes = range(variant.planes)
        return [[read(f"products.{field}[{a}][{b}]", "int") for b in planes] for a in planes]

    def totals(snp: str) -> screen.Totals:
        return screen.Totals(
            [read(f"{snp}.counts[{code}]") for code in range(4)],
            [read(f"{snp}.sums[{code}]", "float" if variant.binary else "int") for code in range(4)],
            read(f"{snp}.present_squares"),
            read(f"{snp}.missing_squares"),
        )

    table = screen.pair_table(
        products("counts"), products("sums"), totals("row"), totals("column"), variant.binary
    )
    limits = Limits(*(read(f"limits.{field}") for field in Limits._fields))
    result = margin(table, limits, variant.binary)
    body = "".join(f"    const {kind} {value} = {text};\n" for (kind, text), value in writer.names.items())
    parameters = "const Products& products, const Totals& row, const Totals& column, const Limits& limits"
    return f"DEVICE float {margin.__name__}({parameters}) {{\n{body}    return {result.name};\n}}"
