"""This package defines a study's settings, and the names and formats of the files it stores.

It also lists the built-in training methods, tests and other parts that a user can choose. It never
imports torch.
"""
