# This study trains on the photos of the PACS dataset (Li et al., 2017), and tests on its paintings,
# cartoons and sketches. Download PACS into data/pacs first. docs/results.md has our results.
#   shapebias run --cores 2 --configfile config/pacs.yaml

datasets:
  pacs:
    path: data/pacs/photo
    extra_tests:
      paintings: data/pacs/art_painting
      cartoons: data/pacs/cartoon
      sketches: data/pacs/sketch
grid:
  datasets: [pacs]
  models: [resnet18.tv_in1k]
  regimes: [base, shape]  # For baselines, add greyscale, trivial_augment, randconv or outline.
  learning_rates: [[1e-3, 1e-4]]
  weight_decay: [1e-4]
  gamma: [0.5]
  seeds: [0, 1, 2]
train: {image_size: 128, batch_size: 32, max_epochs: 8}
probes: [cues]
probe_images: 200
