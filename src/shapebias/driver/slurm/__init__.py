"""These modules check a SLURM profile, and follow a study's jobs in the queue."""
