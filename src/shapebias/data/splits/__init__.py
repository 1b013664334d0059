"""Splitting a dataset, with related images kept together."""
