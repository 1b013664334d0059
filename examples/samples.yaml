# The four regimes on samples of the other three datasets, each with its own metric and
# the paper's random split.
datasets:  # crops at native resolution are made for 224 px, and at 96 would miss the object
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
