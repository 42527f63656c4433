"""Cuts a job into tasks over blocks of SNPs, runs them on threads or a cluster, and reduces their results."""
