# `make demo` runs this study, which is small enough for two CPU cores. It compares the paper's four
# regimes on synthetic dice and synthetic paintings. The command adds dice from another lab and
# `frozen_adapt`, and saves the whole study as .shapebias/demo.yaml.

datasets:
  synthetic_dice:
    render: 150
    augmentation: {min_crop: 0.7, plain_crop: false}
styles: {render: 60, engine: compact, test: true}
grid:
  datasets: [synthetic_dice]
  models: [resnet18.a1_in1k]
  regimes: [base, stylized, mixed, dann]
  learning_rates: [[1e-3, 1e-3]]
  weight_decay: [1e-4]
  gamma: [0.2]
  dann_lambda: [0.1]
train: {image_size: 64, batch_size: 32, max_epochs: 3, milestones: [2]}
