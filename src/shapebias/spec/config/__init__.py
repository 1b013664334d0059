"""These modules define and validate the keys of a study file (the user's YAML configuration)."""
