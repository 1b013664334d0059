"""Identifying and checking a study's datasets, paintings and weights."""
