# This study runs the paper's four regimes on samples of Dice, Dog Breed Identification and Food-101,
# with the paper's metrics and random split. Three other examples in this folder build on it.
datasets:  # plain_crop is off, because a 96 px crop at native resolution would often miss the object.
  dice: {path: data/dice, split: plain, augmentation: {plain_crop: false, rotation: 0}}
  dbi: {path: data/dog-breed-identification, split: plain, augmentation: {plain_crop: false}}
  food101: {path: data/food-101, split: plain, augmentation: {plain_crop: false}}
styles: {path: data/paintings, engine: compact}
grid:
  datasets: [dice, dbi, food101]
  models: [resnet18.a1_in1k]
  learning_rates: [[1e-2, 1e-3]]
  weight_decay: [1e-4]
  gamma: [0.2]
  dann_lambda: [1e-3]
train: {image_size: 96, batch_size: 16, max_epochs: 2, milestones: [1]}
