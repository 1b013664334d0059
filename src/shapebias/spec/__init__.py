"""A study's settings, and the names and formats of its files. It never imports torch."""
