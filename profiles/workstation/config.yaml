# This profile runs a study on one machine with several GPUs.
#   snakemake --profile profiles/workstation
# Each job gets a GPU of its own. To use only some of them, set CUDA_VISIBLE_DEVICES, such as to 0,2.

cores: all  # They are divided among the GPUs.
set-resources:  # The other kinds of GPU job get the same resources as these three.
  train: &gpu_job
    gpu: 1
  train_pilot: *gpu_job
  predict: *gpu_job

retries: 1  # A killed run resumes from its checkpoint.
keep-going: true
rerun-incomplete: true
