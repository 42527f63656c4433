"""Linear and logistic regression: of the covariates alone, and of each listed pair."""
