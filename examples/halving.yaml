# The paper's 18 settings on two samples, first in full. With `search.method: halving` in a second
# file, the same folder then replays the rungs from these runs' histories.
datasets:
  dvc: {path: data/dogs-vs-cats, augmentation: {plain_crop: false}}
  pacs: {path: data/pacs/photo, augmentation: {plain_crop: false}}
styles: {test: false}
grid:
  datasets: [dvc, pacs]
  models: [resnet18.tv_in1k, mobilenetv3_small_100.lamb_in1k]
  regimes: [base]
search: {rounds: 0}
speed: {runs_per_job: 18, side_by_side: 1}
train: {image_size: 64, batch_size: 64, max_epochs: 12, milestones: [4, 8]}
