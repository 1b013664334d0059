# This profile runs a study on a SLURM cluster. After editing it, check it with `shapebias plan`.
#   snakemake --profile profiles/slurm

# Uncomment and fill in what your cluster needs in this block. Nothing below it has to change.
default-resources:
  # slurm_account: my_lab
  # slurm_partition: cpu      # for jobs without a GPU
  # qos: normal
  mem_mb: 4000 * attempt
  runtime: min(120 * attempt, 720)
  disk_mb: 1000               # SLURM never gets this, but without it Snakemake measures every input
set-resources:
  predict: &gpu_job
    # slurm_partition: gpu    # for jobs with a GPU
    # gpu_model: a100
    gpu: 1
    # End of your cluster's block.

    # A retry gets more memory (MB) and time (minutes). Keep each cap within the queue's limit:
    # a run that needs longer saves a checkpoint, and resumes in its next job.
    mem_mb: 8000 * attempt
    runtime: min(30 * attempt, 720)
  check_gpu:
    <<: *gpu_job
    runtime: 10
  stylize: *gpu_job
  embed: *gpu_job
  probe_images: *gpu_job
  probe: *gpu_job
  find_causes: *gpu_job
  style_bank:
    <<: *gpu_job
    mem_mb: 16000 * attempt
    runtime: min(60 * attempt, 720)
  train_pilot:
    <<: *gpu_job
    mem_mb: 8000 + 8000 * attempt
  train:
    <<: *gpu_job
    mem_mb: 8000 + 8000 * attempt
    runtime: min(240 * attempt, 720)
    # This warns the job about two minutes before its time limit. USR1 or TERM would make it fail.
    slurm_extra: "'--signal=URG@125'"

set-threads:
  pack: 4
  style_bank: 8
  stylize: 4
  train: 8
  train_pilot: 8
  predict: 4
  probe_images: 4
  probe: 4

executor: slurm
jobs: 100        # the most jobs in the queue at once
local-cores: 2   # the cores to use on the login node, for downloads and tables
retries: 4       # also how often one `shapebias run` resumes a run that reached the time limit
keep-going: true
rerun-incomplete: true
latency-wait: 60
slurm-requeue: true
# With sacct, Snakemake hangs after scancel, and on clusters without accounting.
slurm-status-command: squeue
