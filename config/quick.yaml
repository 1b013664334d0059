# The cheap first reproduction: the 32 cells at the setting that the paper most often found best.
#   snakemake --profile profiles/slurm --configfile config/quick.yaml
# The paper names no usual weight decay or lambda, so each is the middle of its range.
# The full study reuses these runs.

grid:
  learning_rates: [[1e-3, 1e-4]]
  weight_decay: [1e-4]
  gamma: [0.5]
  dann_lambda: [1e-4]
search: {rounds: 0}
