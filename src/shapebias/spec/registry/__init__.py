"""These tables list the regimes, probes, engines and other parts that a study file can name."""
