"""A trained model in a folder that others can use without shapebias."""
