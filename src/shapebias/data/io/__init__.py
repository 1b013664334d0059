"""Folders, archives, image files and shards."""
