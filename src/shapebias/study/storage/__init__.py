"""These modules save a study's settings, check its stored files and delete unneeded weights."""
