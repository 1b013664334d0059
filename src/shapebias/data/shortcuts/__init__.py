"""This package looks for shortcuts, which are ways to tell an image's class without its object."""
