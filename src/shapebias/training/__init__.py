"""This package holds the training loop and the regimes (training methods) that it runs."""
