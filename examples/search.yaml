# This study tests whether the hyperparameter search recovers from learning rates that are far too low.
datasets:
  food101: {path: data/food-101, split: plain, augmentation: {plain_crop: false}}
styles: {test: false}
grid:
  datasets: [food101]
  models: [resnet18.a1_in1k]
  regimes: [base]
  learning_rates: [[1e-6, 1e-6], [1e-5, 1e-5]]
  weight_decay: [1e-4]
  gamma: [0.2]
train: {image_size: 96, batch_size: 16, max_epochs: 1, milestones: [1]}
