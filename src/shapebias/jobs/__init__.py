"""What each costly rule runs: `python -m shapebias.jobs OUTPUT`."""
