"""Training and evaluation batches, made on the CPU or on the GPU."""
