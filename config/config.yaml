# This file holds the default study, which is that of Brochu (2019): 864 training runs.
# Unlike the paper, it keeps duplicates and the frames of one video in the same split; paper.yaml
# restores the paper's random split. A file that you pass with --configfile overrides these values.
# docs/reference/keys.md explains every key.

datasets:  # Each dataset is downloaded unless you give it a `path:`.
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

styles:  # Kaggle's Painter by Numbers is downloaded unless you give a `path:` to paintings.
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
  seeds: [0]  # Tuning uses the first seed, and any others repeat the best run.

search:
  rounds: 4  # Each round tries new hyperparameter values around the best run so far.

train:
  image_size: 224
  batch_size: 64
  patience: 20  # In the paper, the patience of early stopping varied from 20 to 50.
  # The paper gives no epoch limit and no epochs for learning-rate decay, so we chose them.
  max_epochs: 100
  milestones: [10, 20, 30, 40]
