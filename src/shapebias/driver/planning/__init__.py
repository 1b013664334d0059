"""Estimates of the time and disk space that a study still needs."""
