"""The tables of the built-in parts that a study file can choose by name."""
