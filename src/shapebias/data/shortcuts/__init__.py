"""Shortcuts: ways to predict a class without looking at the object."""
