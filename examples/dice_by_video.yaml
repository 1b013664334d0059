# This study shows how much a random split of video frames inflates accuracy, by comparing it with a
# split that keeps each video together.
datasets:  # plain_crop is off, because a 96 px crop at native resolution would often miss the object.
  dice: {path: data/dice, split: plain, augmentation: {plain_crop: false, rotation: 0}}
  dice_by_video:
    path: data/dice
    split: video
    augmentation: {color_jitter: 0.25, plain_crop: false}
styles: {test: false}
grid:
  datasets: [dice, dice_by_video]
  models: [resnet18.a1_in1k]
  regimes: [base]
  learning_rates: [[1e-2, 1e-3]]
  weight_decay: [1e-4]
  gamma: [0.2]
train: {image_size: 96, batch_size: 16, max_epochs: 6, milestones: [4]}
