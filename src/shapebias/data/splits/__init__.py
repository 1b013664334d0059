"""These modules split a dataset, keeping near-duplicates and other related images together."""
