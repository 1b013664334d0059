# This study shows how much a random split of video frames inflates accuracy, by comparing it with a
# split that keeps each video together. Pass it to --configfile after samples.yaml.
datasets:
  dice_by_video:
    path: data/dice
    split: video
    augmentation: {color_jitter: 0.25, plain_crop: false}
grid:
  datasets: [dice, dice_by_video]
  regimes: [base]
train: {max_epochs: 6, milestones: [4]}
