"""The CUDA C++ sources, which ship with the package and are compiled where they run."""
