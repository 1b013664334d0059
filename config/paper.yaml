# The paper's study exactly, for comparing with its tables:
#   snakemake --profile profiles/slurm --configfile config/paper.yaml
# It splits at random, as the paper did. Duplicates, and the frames of Dice's videos, then lie in
# both training and test, which flatters accuracy. The report says how many do.

datasets:
  dice: {split: plain}
  dvc: {split: plain}
  dbi: {split: plain}
  food101: {split: plain}
