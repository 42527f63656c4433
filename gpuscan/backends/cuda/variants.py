"""Which kernel suits a card and a cohort, and in what shape. Plain integers, so testable without a GPU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

Instruction = Literal["wgmma", "mma", "popcount"]

OLDEST_CAPABILITY = 70
SHARED_REGISTER_SAMPLES = 2**16 - 1


class Shape(NamedTuple):
    """A block's tile: `row_warps` x `column_warps` warps, each 16 x `warp_columns` SNPs."""

    row_warps: int
    column_warps: int
    warp_columns: int
    stages: int
    blocks_per_sm: int


# By planes, and by whether a count and its cases share a register.
_HOPPER_SHAPES = {
    (2, True): Shape(4, 2, 64, 4, 1),
    (2, False): Shape(4, 2, 48, 5, 1),
    (3, True): Shape(4, 2, 32, 4, 1),
    (3, False): Shape(4, 2, 16, 6, 1),
}
_WARP_SHAPES = {
    (2, True): Shape(4, 1, 48, 2, 2),
    (2, False): Shape(4, 1, 32, 2, 2),
    (3, True): Shape(4, 1, 16, 2, 2),
    (3, False): Shape(2, 2, 16, 2, 2),
}


@dataclass(frozen=True)
class Variant:
    """One compilation of the kernels."""

    instruction: Instruction
    binary: bool
    planes: int
    shared_register: bool
    shape: Shape

    @property
    def file_name(self) -> str:
        """The source file in kernels/."""
        return "scan_wgmma.cu" if self.instruction == "wgmma" else "scan_warp.cu"

    @property
    def macros(self) -> dict[str, int]:
        """The sources' compile-time parameters."""
        return {
            "BINARY": int(self.binary),
            "PLANES": self.planes,
            "SHARED_REGISTER": int(self.shared_register),
            "TENSOR_CORES": int(self.instruction != "popcount"),
            **{name.upper(): value for name, value in self.shape._asdict().items()},
        }

    @property
    def tile(self) -> tuple[int, int]:
        """Its rows and columns, in SNPs."""
        return 16 * self.shape.row_warps, self.shape.warp_columns * self.shape.column_warps

    @property
    def threads(self) -> int:
        """Threads in a block, with Hopper's producing warpgroup."""
        return 32 * self.shape.row_warps * self.shape.column_warps + 128 * (self.instruction == "wgmma")

    @property
    def shared_bytes(self) -> int:
        """The stages, their barriers, and room to align them."""
        return self.shape.stages * (sum(self.tile) * self.planes * 128 + 16) + 1024


def best_instruction(capability: int) -> Instruction:
    """The fastest way to count on a card of this compute capability, such as 90."""
    return "wgmma" if capability == 90 else "mma" if capability >= 80 else "popcount"


def choose_variant(instruction: Instruction, binary: bool, planes: int, n_samples: int) -> Variant:
    """The variant for a cohort."""
    shared_register = binary and n_samples <= SHARED_REGISTER_SAMPLES
    shapes = _HOPPER_SHAPES if instruction == "wgmma" else _WARP_SHAPES
    return Variant(instruction, binary, planes, shared_register, shapes[planes, shared_register])
