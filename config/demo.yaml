# `make demo` runs this study, which is small enough for two CPU cores. It compares the paper's four
# regimes (training methods) and `shape`, on synthetic images of dice and synthetic paintings.

datasets:
  synthetic_dice:
    render: 150
    augmentation: {min_crop: 0.7, plain_crop: false}
styles: {render: 60, engine: compact}
grid:
  datasets: [synthetic_dice]
  models: [resnet18.a1_in1k]
  regimes: [base, stylized, mixed, dann, shape]
  learning_rates: [[1e-3, 1e-3]]
  weight_decay: [1e-4]
  gamma: [0.2]
  dann_lambda: [0.1]
train: {image_size: 96, batch_size: 32, max_epochs: 3, milestones: [2]}
probes: [cues]
probe_images: 90
