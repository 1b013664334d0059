"""These modules save a study's description, and check and prune the files that it has stored."""
