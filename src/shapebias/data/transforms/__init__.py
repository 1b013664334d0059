"""Augmenting, resizing and cropping images."""
