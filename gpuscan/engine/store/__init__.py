"""Checkpoints and shards."""
