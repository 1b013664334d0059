"""Helpers for the whole project: errors, files, hashing, threads and devices."""
