"""These tables list the built-in parts that a user can choose by name in a study file.

They include training methods (regimes), tests of what a model relies on (probes) and style-transfer
networks (engines).
"""
