# This study compares regimes under real shifts, with no labels from the new site and with 30.
# docs/results.md has our results, and says where the images come from. Put them into data/ first.
#   shapebias run --cores 2 --configfile config/shifts.yaml

# Half of each shifted set is tested on. The other half is unlabelled, but for 30 random images.
datasets:
  cells:
    path: data/shifts/cells/source
    extra_tests: {cellavision: data/shifts/cells/cellavision, tecom: data/shifts/cells/tecom}
    unlabelled: [cellavision, tecom]
    labelled: {cellavision: 30, tecom: 30}
    augmentation: &augmentation {plain_crop: false}
  maize:
    path: data/shifts/maize/source
    extra_tests: {field: data/shifts/maize/field}
    unlabelled: [field]
    labelled: {field: 30}
    augmentation: *augmentation
  apple:
    path: data/shifts/apple/source
    extra_tests: {orchard: data/shifts/apple/orchard}
    unlabelled: [orchard]
    labelled: {orchard: 30}
    augmentation: *augmentation
  cracks:
    path: data/shifts/cracks/source
    extra_tests: {road: data/shifts/cracks/road}
    unlabelled: [road]
    labelled: {road: 30}
    augmentation: *augmentation
  solar:
    path: data/shifts/solar/source
    extra_tests: {polycrystalline: data/shifts/solar/polycrystalline}
    unlabelled: [polycrystalline]
    labelled: {polycrystalline: 30}
    augmentation: *augmentation
  art:
    path: data/shifts/art/source
    extra_tests: {art: data/shifts/art/art}
    unlabelled: [art]
    labelled: {art: 30}
    augmentation: *augmentation
  pacs:
    path: data/pacs/photo
    extra_tests:
      paintings: data/pacs/art_painting
      cartoons: data/pacs/cartoon
      sketches: data/pacs/sketch
    unlabelled: [paintings, cartoons, sketches]
    labelled: {paintings: 30, cartoons: 30, sketches: 30}
    augmentation: *augmentation
models:
  dino: {architecture: vit_small_patch14_dinov2.lvd142m}
  clip: {architecture: vit_base_patch32_clip_224.openai}
grid:
  datasets: [cells, maize, apple, cracks, solar, art, pacs]
  models: [resnet18.tv_in1k]
  regimes: [base, color_jitter, adapt]
  learning_rates: [[1e-3, 1e-4]]
  weight_decay: [1e-4]
  gamma: [1]
  seeds: [0]
variants:
  adapt_no_labels: {regime: adapt, train: {use_labelled: false}}
  frozen_dino: {regime: frozen, model: dino, train: {image_size: 224}}
  frozen_clip: {regime: frozen, model: clip, train: {image_size: 224}}
  frozen_adapt: {regime: frozen_adapt, model: [dino, clip], train: {image_size: 224}}
  frozen_adapt_no_labels:
    regime: frozen_adapt
    model: [dino, clip]
    train: {image_size: 224, use_labelled: false}
train:
  image_size: 96
  batch_size: 32
  max_updates: 120
  average_weights: true
  precision: bfloat16  # Remove this on a CPU or GPU that lacks bfloat16.
