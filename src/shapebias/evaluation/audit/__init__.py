"""The audit of trained classifiers, which needs no study. Start reading at `run.py`."""
