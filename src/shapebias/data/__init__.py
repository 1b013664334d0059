"""Finding, splitting, packing, augmenting and loading images."""
