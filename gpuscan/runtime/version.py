"""The version, where every part may import it."""

__version__ = "0.2.0"
