"""Watching a study and checking it before it starts. Nothing here imports torch."""
