"""The training loop, regimes, checkpoints and linear heads."""
