"""The probes, which edit test images to find out what a model relies on."""
