"""How images are cropped and loaded. The report states these too."""

USUAL_CROP = 224 / 256  # The centre crop keeps this fraction of the shorter side.
# A random crop of a stylized image keeps at least this fraction of its area.
STYLIZED_MIN_CROP = 0.5
# Between epochs, training images stay on the device, stay in main memory, or are read again.
DEVICE, HOST, STREAM = "device", "host", "stream"
