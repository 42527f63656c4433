"""The options that spread a search over GPUs, nodes and time. Kept free of heavy imports."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ScaleOptions:
    """How a search is shared out and kept safe; the results do not depend on it."""
