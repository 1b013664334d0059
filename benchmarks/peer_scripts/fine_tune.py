"""Fine-tunes a timm network with fastai, in float32, and tests it.

python fine_tune.py IMAGES MANIFEST ARCHITECTURE SIZE BATCH_SIZE EPOCHS
"""

import json
import sys

import pandas as pd
from fastai.vision.all import (
    Flip,
    ImageDataLoaders,
    RandomResizedCrop,
    accuracy,
    set_seed,
    vision_learner,
)

folder, manifest, architecture = sys.argv[1:4]
size, batch_size, epochs = map(int, sys.argv[4:])
set_seed(0)
rows = pd.read_csv(manifest, dtype=str).assign(is_valid=lambda rows: rows.split == "val")
# Like our study, this only crops and flips. fastai's usual `aug_transforms` and its worker
# processes would both add CPU time.
loaders = ImageDataLoaders.from_df(
    rows[rows.split.isin(["train", "val"])],
    folder,
    fn_col="path",
    label_col="label",
    valid_col="is_valid",
    item_tfms=RandomResizedCrop(size, min_scale=0.33),
    batch_tfms=Flip(),
    bs=batch_size,
    num_workers=0,
)
learner = vision_learner(loaders, architecture, metrics=accuracy)
with learner.no_bar():
    learner.fine_tune(epochs - 1)  # It adds a first epoch with a frozen body.
    validation = learner.recorder.values[-1][-1]
    test = learner.validate(dl=loaders.test_dl(rows[rows.split == "test"], with_labels=True))[-1]
updates = epochs * len(loaders.train)
print(json.dumps({"updates": updates, "val": 100 * validation, "test": 100 * test}))
