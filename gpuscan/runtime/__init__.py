"""What every part needs of the machine: errors, compiling, caches, memory, threads and the log."""
