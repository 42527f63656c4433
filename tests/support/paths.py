"""The checkout, and the public data beside it."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
PUBLIC_DATA = CHECKOUT.parent / "shared" / "data"
