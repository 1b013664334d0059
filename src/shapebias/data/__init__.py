"""These modules find, split, pack, augment and load the images of a dataset."""
