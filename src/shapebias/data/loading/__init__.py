"""These modules build training and evaluation batches, on the CPU or on the GPU."""
