# The paper's grid: 864 training runs, on splits without leaks. paper.yaml has its random split.
# Lay your own file over it with --configfile.
# config/README.md explains every key.

datasets:  # each downloads unless you give it a `path:`
  dice:
    metric: top1
    augmentation: {color_jitter: 0.25, rotation: 45, min_crop: 0.33}
  dvc:
    metric: top1
    augmentation: {color_jitter: 0.25, min_crop: 0.33}
  dbi:
    metric: top5
    augmentation: {min_crop: 0.5}
  food101:
    metric: top5
    augmentation: {min_crop: 0.33}

styles:  # Painter by Numbers downloads unless you give a `path:`
  engine: vgg
  alpha: 1.0

grid:
  datasets: [dice, dvc, dbi, food101]
  models: [resnet34, squeezenet1_1]
  regimes: [base, stylized, mixed, dann]
  learning_rates: [[1e-3, 1e-3], [1e-3, 1e-4], [1e-4, 1e-4]]  # (classifier, backbone)
  weight_decay: [1e-3, 1e-4, 1e-5]
  gamma: [0.2, 0.5]
  dann_lambda: [1e-3, 1e-4, 1e-5]
  seeds: [0]  # the first tunes; further ones repeat the winner

search:
  rounds: 4  # of widening the grid around each cell's winner

train:
  image_size: 224
  batch_size: 64
  patience: 20  # the paper's varied from 20 to 50
  # The paper gives neither of these, so they are our choice.
  max_epochs: 100
  milestones: [10, 20, 30, 40]
