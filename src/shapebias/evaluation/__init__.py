"""These modules evaluate trained models with predictions, probes and confidence intervals."""
