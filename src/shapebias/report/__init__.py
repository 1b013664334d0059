"""Tables and figures, derived from stored predictions and runs."""
