"""Choosing a device, and checking that PyTorch can use it."""
