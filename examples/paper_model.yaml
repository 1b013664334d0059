# This study briefly trains the paper's ResNet-34 with its four regimes, on a sample of Dogs vs. Cats.
datasets:  # plain_crop is off, because a 96 px crop at native resolution would often miss the animal.
  dvc: {path: data/dogs-vs-cats, split: plain, augmentation: {plain_crop: false}}
styles: {path: data/paintings, engine: compact}
grid:
  datasets: [dvc]
  models: [resnet34]
  learning_rates: [[1e-3, 1e-4]]
  weight_decay: [1e-4]
  gamma: [0.5]
  dann_lambda: [1e-3]
train: {image_size: 96, batch_size: 32, max_epochs: 2}
