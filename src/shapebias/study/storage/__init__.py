"""These modules check, prune and migrate what a study has stored."""
