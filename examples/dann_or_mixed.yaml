# Does DANN beat mixed training on the dog breeds? Lay it over samples.yaml.
grid:
  datasets: [dbi]
  regimes: [mixed, dann]
  seeds: [0, 1, 2]
