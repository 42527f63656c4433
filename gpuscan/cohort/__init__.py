"""From genotypes and a trait to the samples, SNPs and values that are analysed."""

from gpuscan.cohort.load import Cohort, load_cohort
from gpuscan.cohort.trait import Trait

__all__ = ["Cohort", "Trait", "load_cohort"]
