"""Files and arrays in, result files out."""
