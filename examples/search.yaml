# The search, started from rates that are far too low. Lay it over samples.yaml.
grid:
  datasets: [food101]
  regimes: [base]
  learning_rates: [[1e-6, 1e-6], [1e-5, 1e-5]]
train: {max_epochs: 1}
