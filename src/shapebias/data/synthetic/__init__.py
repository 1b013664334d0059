"""Dice and paintings that are rendered from a seed, so the demo and tests need no data."""
