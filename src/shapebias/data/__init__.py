"""Reading, labelling, splitting, augmenting and loading images."""
