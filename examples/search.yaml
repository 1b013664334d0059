# This study tests whether the hyperparameter search recovers from learning rates that are far too low.
# Pass it to --configfile after samples.yaml.
grid:
  datasets: [food101]
  regimes: [base]
  learning_rates: [[1e-6, 1e-6], [1e-5, 1e-5]]
train: {max_epochs: 1}
