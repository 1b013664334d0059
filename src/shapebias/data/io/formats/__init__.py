"""These modules read image files that are more than one 8-bit picture, such as stacks."""
