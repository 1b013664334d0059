"""These modules choose the hyperparameters to try next, from validation results alone."""
