"""Building, loading and exporting classifiers, ours or a user's."""
