"""These modules identify and check a study's datasets, paintings and weights."""
