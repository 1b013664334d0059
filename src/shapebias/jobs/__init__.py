"""This package does the work of each expensive rule, as `python -m shapebias.jobs OUTPUT`."""
