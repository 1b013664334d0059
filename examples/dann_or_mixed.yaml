# This study tests whether domain-adversarial training beats mixed training on the dog breeds.
# Pass it to --configfile after samples.yaml.
grid:
  datasets: [dbi]
  regimes: [mixed, dann]
  seeds: [0, 1, 2]
