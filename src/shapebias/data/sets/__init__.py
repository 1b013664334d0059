"""Every set of images is read in one way, and all of a dataset's sets end up in one table.

A dataset's sets are its own images, its extra test sets and its folders of target images.

    reading.read_set      lists, labels, scales and decodes the files of one set
    relating.Related      groups the images of all sets by their identifiers and their likeness
    safe_split            divides the dataset's own images, keeping each group in one split
    roles.Groups          says which test images are not scored, and why
    table.ImageTable      holds the result, which training, scores and pages only read
"""
