"""These modules split a dataset, and keep groups and near-duplicates in one split."""
