"""This package audits trained classifiers: it tests whether they rely on shape or on texture.

An audit needs no study. Start reading at `run.py`.
"""
