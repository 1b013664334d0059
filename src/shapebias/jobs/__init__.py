"""This package does the work of each costly Snakemake job, as `python -m shapebias.jobs OUTPUT`."""
