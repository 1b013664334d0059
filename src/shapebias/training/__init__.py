"""Models, regimes and the training loop."""
