"""Dask's workers as executors: on this machine's GPUs or cores, or on a cluster."""
