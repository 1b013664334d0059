# This study splits each dataset at random, as the paper did, so that you can compare with its tables.
# Duplicates and frames of one video then end up in both training and test, which inflates accuracy.
# The report says how many test images are affected.
#   snakemake --profile profiles/slurm --configfile config/paper.yaml

datasets:
  dice: {split: plain}
  dvc: {split: plain}
  dbi: {split: plain}
  food101: {split: plain}
