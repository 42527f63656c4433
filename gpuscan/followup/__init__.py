"""What a scan does with its lists: refits, context, loci, calibration and permutations."""
