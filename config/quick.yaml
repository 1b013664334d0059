# This study is a cheap first try at the paper's results. It trains each of the 32 combinations of
# dataset, model and regime once, with the hyperparameters that the paper most often found best.
# The paper names no usual weight decay or DANN lambda, so we take the middle of each range.
# The full study reuses these runs.
#   snakemake --profile profiles/slurm --configfile config/quick.yaml

grid:
  learning_rates: [[1e-3, 1e-4]]
  weight_decay: [1e-4]
  gamma: [0.5]
  dann_lambda: [1e-4]
search: {rounds: 0}
