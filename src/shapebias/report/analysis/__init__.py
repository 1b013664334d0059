"""The numbers of a study, computed from its stored predictions."""
