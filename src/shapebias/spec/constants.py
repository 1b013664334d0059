"""Fixed parts of how photos are cut and fed, which the report also states."""

USUAL_CROP = 224 / 256  # of the shorter side
STYLIZED_MIN_CROP = 0.5  # of the area
DEVICE, HOST, STREAM = "device", "host", "stream"  # where training images stay between epochs
