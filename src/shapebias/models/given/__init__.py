"""Classifiers that are given to us already trained, to be examined as they are."""
