"""Files that are more than one 8-bit picture, such as stacks."""
