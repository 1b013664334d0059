"""The keys of a study file. `docs/generate.py` copies their docstrings into the reference."""
