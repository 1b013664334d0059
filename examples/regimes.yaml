# This study compares seven regimes in short runs with equal numbers of updates, over three seeds.
# It also tests each model on unseen styles and on corrupted images.
datasets:
  dvc: {path: data/dogs-vs-cats, split: plain, augmentation: {plain_crop: false}}
  food101: {path: data/food-101, split: plain, metric: top1, augmentation: {plain_crop: false}}
styles: {path: data/paintings, engine: compact}
grid:
  datasets: [dvc, food101]
  models: [resnet18.a1_in1k]
  regimes: [base, stylized, mixed, dann, online, online_dann, mixstyle]
  learning_rates: [[3e-3, 3e-4], [3e-3, 1e-3]]
  weight_decay: [1e-4]
  gamma: [0.2]
  dann_lambda: [0.1]
  seeds: [0, 1, 2]
search: {rounds: 0}
train:
  image_size: 96
  batch_size: 16
  max_epochs: 6
  milestones: [4]
  equal_updates: true
  validate_on: both
  precision: bfloat16   # Use float32 on a CPU without bfloat16 support, where this is slow.
probes: [unseen_styles, corruptions]
probe_images_for: {corruptions: 60}
