# This study fine-tunes ResNet-18 on maize leaves, in which the background gives one disease away.
# For the other datasets of docs/results.md#shortcuts, change `grid.datasets`. Train
# `cells` for 6 epochs, `art` and `dishes` for 5, and `pacs` and `pets` for 2.

datasets:
  maize: {path: data/shifts/maize/source, extra_tests: {field: data/shifts/maize/field}}
  cells: {path: data/shifts/cells/source, extra_tests: {tecom: data/shifts/cells/tecom}}
  art: {path: data/shifts/art/source, extra_tests: {art: data/shifts/art/art}}
  pacs: {path: data/pacs/photo}
  pets: {path: data/dogs-vs-cats/train}
  dishes: {path: data/food-101/images}
grid:
  datasets: [maize]
  models: [resnet18.tv_in1k]
  regimes: [base]
  learning_rates: [[1e-3, 1e-4]]
  weight_decay: [1e-4]
  gamma: [0.5]
train: {image_size: 96, batch_size: 32, max_epochs: 6}
search: {rounds: 0}
probes: [cues]
