"""These modules compute a study's numbers from its stored predictions."""
