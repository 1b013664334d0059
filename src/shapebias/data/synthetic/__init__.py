"""These modules render dice and paintings from a seed, so the demo and tests need no data."""
