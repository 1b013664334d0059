# This study trains the paper's 18 hyperparameter settings in full, on two samples. To see which
# setting successive halving would pick, run it again in the same folder, with a second study file
# that sets `search.method: halving`. That reuses these runs' learning curves.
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
