"""The work of each Snakemake job, run as `python -m shapebias.jobs OUTPUT`."""

START_AGAIN = 76  # With this exit code, a job asks for a new process.
