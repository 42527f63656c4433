"""The searches, as jobs for the engine: pairs, listed pairs, permutations, combinations and folds."""
