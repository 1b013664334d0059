# A study, laid over the paper's settings. As it stands it is a short trial on synthetic pictures.
#   shapebias plan                            check it, and see what it will cost
#   shapebias run --cores 2                   run it here
#   shapebias run --profile profiles/slurm    run it on the cluster
# Relative paths start from the folder in which the study runs.

datasets:
  trial:
    render: 40          # synthetic dice per class; for your own photos, replace this line with:
    # path: /data/pets  # one folder per class
    # extra_tests: {sketches: /data/sketches}   # real shifted images, by which a regime is recommended
    metric: top1        # or top5
    augmentation: {plain_crop: false}  # true adds the paper's crops at native resolution

styles:
  render: 20            # generated paintings; for your own, replace this line with:
  # path: /data/paintings
  engine: compact       # or vgg, the paper's

# cache: /scratch/lab/shapebias   # a folder that your group's studies share
# local_disk: $TMPDIR             # jobs copy their shards here first

grid:                   # every combination is trained; leave a line out for the paper's values
  datasets: [trial]
  models: [resnet18.a1_in1k]      # the paper's are resnet34 and squeezenet1_1
  regimes: [base, stylized, mixed, dann, shape]
  learning_rates: [[1e-3, 1e-3]]  # (classifier, backbone)
  weight_decay: [1e-4]
  gamma: [0.5]
  dann_lambda: [1e-3]
  seeds: [0]                      # the first tunes; further ones repeat the winner

search:
  method: halving       # with several settings, only the best third goes on after a few epochs
  # rounds: 0           # by default, an axis then grows where the best value is at its edge
# speed: {runs_per_job: 8}   # short runs share a job; `shapebias plan` advises a number
probes: [cues]          # what each model leans on; docs/probes.md has five more

train:                  # remove this section for a real study: 224 px, up to 100 epochs
  image_size: 64
  batch_size: 32
  max_epochs: 2
