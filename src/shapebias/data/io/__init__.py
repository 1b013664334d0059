"""These modules read folders, archives, image files and shards (Arrow files of images)."""
