"""The probe `cues` measures whether a model leans on shape, texture or colour."""
