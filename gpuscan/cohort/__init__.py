"""From genotypes and tables to the samples, SNPs and values that are analysed."""
