"""The probe `cues` measures whether a model relies on shape, texture or colour."""
