"""This package looks for shortcuts: ways to predict a class without looking at the object."""
