"""These modules make batches, on the host or on the device."""
