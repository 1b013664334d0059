"""Each module here holds one way of training, as a subclass of `Regime`."""
