# This study measures how much in-distribution accuracy the `shape` regime costs, on two samples that
# played no part in choosing its defaults.
datasets:
  dvc: {path: data/dogs-vs-cats, split: plain, augmentation: {plain_crop: false}}
  food101: {path: data/food-101, split: plain, metric: top1, augmentation: {plain_crop: false}}
styles: {test: false}
grid:
  datasets: [dvc, food101]
  models: [resnet18.tv_in1k]
  regimes: [base, shape]
  learning_rates: [[1e-3, 1e-4]]
  weight_decay: [1e-4]
  gamma: [0.5]
train: {image_size: 96, batch_size: 32, max_epochs: 4}
