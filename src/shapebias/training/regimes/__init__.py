"""The regimes, each a subclass of `Regime`."""
