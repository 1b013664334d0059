"""This package connects a study to Snakemake, and reports the study's status and cost.

The driver is the Snakemake process that submits the jobs. Nothing here may import PyTorch.
"""
