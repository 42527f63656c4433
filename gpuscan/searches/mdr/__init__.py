"""MDR's folds, its cross-validation and its null."""
