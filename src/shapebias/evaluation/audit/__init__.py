"""This package audits trained classifiers outside any study. Start at `run.py`."""
