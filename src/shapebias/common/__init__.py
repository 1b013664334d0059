"""These modules hold helpers for every layer: errors, files, hashing, threads and devices."""
