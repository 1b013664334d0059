"""Saving a frozen study, checking its stored files, and deleting unneeded weights."""
