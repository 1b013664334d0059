"""This package holds the test `cues`, of whether a model relies on shape, texture or colour."""
