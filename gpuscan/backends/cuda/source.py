"""The text that is compiled for a variant: its kernels, and the screen's bounds written out as C++."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from gpuscan.backends.cuda.variants import Variant
from gpuscan.backends.trace import Kind, Traced
from gpuscan.stats.bounds.limits import Limits
from gpuscan.stats.bounds.screen import margins
from gpuscan.stats.bounds.table import Products, Totals, pair_table

_OPERATIONS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "fast_divide({}, {})",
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


def variant_source(variant: Variant | str) -> str:
    """A translation unit that needs only `kernel_folder` on its include path.

    A file that has no variants is given by its name.
    """
    if isinstance(variant, str):
        return f'#include "{variant}"\n'
    macros = [f"#define {name} {value}" for name, value in variant.macros.items()]
    functions = [_margin_function(margin, variant) for margin in margins(variant.model)]
    return "\n".join([*macros, f'#include "{variant.file_name}"', *functions, ""])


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

    def products(field: str) -> Products:
        planes = range(variant.planes)
        return [[read(f"products.{field}[{a}][{b}]", "int") for b in planes] for a in planes]

    def totals(snp: str) -> Totals:
        def four(field: str, kind: Kind = "float") -> list[Traced]:
            return [read(f"{snp}.{field}[{code}]", kind) for code in range(4)]

        squares = read(f"{snp}.present_squares"), read(f"{snp}.missing_squares")
        return Totals(four("counts"), four("cases"), four("sums", "int"), *squares)

    counts, cases, sums = map(products, ("counts", "cases", "sums"))
    table = pair_table(variant.model, counts, cases, sums, totals("row"), totals("column"))
    limits = Limits(*(read(f"limits.{field}") for field in Limits._fields))
    result = margin(table, limits)
    body = "".join(f"    const {kind} {value} = {text};\n" for (kind, text), value in writer.names.items())
    parameters = "const Products& products, const Totals& row, const Totals& column, const Limits& limits"
    return f"DEVICE float {margin.__name__}({parameters}) {{\n{body}    return {result.name};\n}}"
