"""These modules augment, resize and crop images."""
