"""The choice of the hyperparameters to try next, from validation results alone."""
