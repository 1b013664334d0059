# This study trains ResNet-18 with the paper's four regimes and three seeds, on a sample of
# Dogs vs. Cats. docs/results.md has our results.
datasets:
  pets: {path: data/dogs-vs-cats}
styles: {path: data/paintings, engine: compact}
grid:
  datasets: [pets]
  models: [resnet18.a1_in1k]
  learning_rates: [[1e-3, 1e-4]]
  weight_decay: [1e-4]
  gamma: [0.5]
  dann_lambda: [1e-3]
  seeds: [0, 1, 2]
train: {image_size: 128, batch_size: 32, max_epochs: 3}
