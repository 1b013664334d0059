"""These modules choose a device, and check that PyTorch can use it."""
