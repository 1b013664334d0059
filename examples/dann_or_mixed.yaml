# Does DANN beat mixed training on the dog breeds? Lay it over samples.yaml.
grid:
  datasets: [dbi]
  regimes: [mixed, dann]
  dann_lambda: [1e-3, 1e-1]
  seeds: [0, 1, 2]
search: {rounds: 0}
