"""Text tables: of samples, and of SNPs or their pairs."""
