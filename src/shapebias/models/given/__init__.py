"""Classifiers that were trained elsewhere, which we evaluate as they are."""
