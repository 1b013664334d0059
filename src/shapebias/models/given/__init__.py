"""These modules open given models: classifiers that we evaluate as they are, without training."""
