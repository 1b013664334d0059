# This file describes your study. As it stands, it runs a short trial on synthetic images.
#   shapebias plan                                  checks the study, and estimates its time
#   shapebias run --cores all                       runs it on this machine
#   shapebias run --profile profiles/workstation    runs it on all of this machine's GPUs
#   shapebias run --profile profiles/slurm          runs it on a SLURM cluster
# A key that you leave out takes its default, which follows the paper of Brochu (2019).
# Relative paths start from the folder in which the study runs.

datasets:
  trial:
    render: 40          # synthetic images of dice per class. For your own images, replace this line with:
    # path: /data/pets  # a folder with one subfolder for each class
    # extra_tests: {sketches: /data/sketches}   # test images from another domain; the report recommends a model by them
    metric: top1        # the accuracy to report: top1 or top5
    augmentation: {plain_crop: false}  # true adds random crops at native resolution, as in the paper

styles:                 # Style transfer repaints your images in the style of these paintings.
  render: 20            # synthetic paintings. For your own, replace this line with:
  # path: /data/paintings
  engine: compact       # our fast style-transfer network; vgg is the paper's

# cache: /scratch/lab/shapebias   # a folder for downloads and preprocessed images, which a group can share
# local_disk: $TMPDIR             # a fast local folder to which each job first copies its images

grid:                   # Every combination of these values is trained.
  datasets: [trial]
  models: [resnet18.a1_in1k]      # the paper uses resnet34 and squeezenet1_1
  regimes: [base, stylized, mixed, dann, shape]  # the training methods to compare
  learning_rates: [[1e-3, 1e-3]]  # (classifier, backbone)
  weight_decay: [1e-4]
  gamma: [0.5]                    # the factor by which the learning rates decay
  dann_lambda: [1e-3]             # the weight of the reversed gradient in the dann regime
  seeds: [0]                      # Tuning uses the first seed, and any others repeat the best run.

search:
  method: halving       # After a few epochs, only the best third of the hyperparameter settings train on.
  # rounds: 0           # 0 stops the search from trying values beyond those in the grid.
# speed: {runs_per_job: 8}   # Short runs can share a job. `shapebias plan` suggests how many.
probes: [cues]          # measures whether each model relies on shape, texture or colour; see docs/audit.md

train:                  # Remove this section for a real study, which trains at 224 px for up to 100 epochs.
  image_size: 64
  batch_size: 32
  max_epochs: 2
