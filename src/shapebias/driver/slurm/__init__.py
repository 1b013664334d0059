"""Checking a SLURM profile, and following a study's jobs in the queue."""
