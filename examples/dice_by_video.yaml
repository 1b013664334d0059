# What the plain split of video frames hides. Lay it over samples.yaml.
datasets:
  dice_by_video:
    path: data/dice
    split: video
    augmentation: {color_jitter: 0.25, plain_crop: false}
grid:
  datasets: [dice, dice_by_video]
  regimes: [base]
  learning_rates: [[1e-3, 1e-3]]
train: {max_epochs: 10, milestones: [6, 8]}
