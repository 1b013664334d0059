"""Choosing runs on validation data and predicting with them."""
