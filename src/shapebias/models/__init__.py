"""These modules build, load and export a classifier, whether it is ours or a user's."""
