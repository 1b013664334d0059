"""Writes a trained model into a folder that others can use without shapebias."""
