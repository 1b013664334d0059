"""These modules find a dataset's images, and split, store, augment and load them."""
