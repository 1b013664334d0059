# This study compares regimes on four real shifts. docs/results.md has our results, and says where
# the images come from. Put them into data/ first.
#   shapebias run --cores 2 --configfile config/shifts.yaml

datasets:
  pacs:
    path: data/pacs/photo
    extra_tests:
      paintings: data/pacs/art_painting
      cartoons: data/pacs/cartoon
      sketches: data/pacs/sketch
    unlabelled: [paintings, cartoons, sketches]  # Half of each set is used without its labels.
    augmentation: &augmentation {plain_crop: false}
  art:
    path: data/shifts/art/source
    extra_tests: {art: data/shifts/art/art}
    unlabelled: [art]
    augmentation: *augmentation
  maize:
    path: data/shifts/maize/source
    extra_tests: {field: data/shifts/maize/field}
    unlabelled: [field]
    augmentation: *augmentation
  cells:
    path: data/shifts/cells/source
    extra_tests: {tecom: data/shifts/cells/tecom}
    unlabelled: [tecom]
    augmentation: *augmentation
models:
  clip: {architecture: vit_base_patch32_clip_224.openai}
grid:
  datasets: [pacs, art, maize, cells]
  models: [resnet18.tv_in1k]
  regimes: [base, frozen, color_jitter, shape, adapt, dann_on_target]
  learning_rates: [[1e-3, 1e-4]]
  weight_decay: [1e-4]
  gamma: [1]
  seeds: [0, 1, 2]
variants:
  frozen: {regime: frozen, model: clip, train: {image_size: 224}}
  dann_on_target:
    regime: dann
    grid: {dann_lambda: [1]}
    train: {dann_domain: unlabelled, dann_head: mlp, dann_ramp: true}
train: {image_size: 96, batch_size: 32, max_updates: 120, average_weights: true}
