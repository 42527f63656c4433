"""The ways of counting genotype cells. `base` is their interface."""
