"""Fits scikit-learn's logistic regression to a timm network's features, in float32, and tests it.

python linear_head.py IMAGES MANIFEST ARCHITECTURE SIZE
"""

import json
import sys
from pathlib import Path

import pandas as pd
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression

folder, manifest, architecture, size = sys.argv[1:]
rows = pd.read_csv(manifest, dtype=str)
net = timm.create_model(architecture, pretrained=True, num_classes=0, img_size=int(size)).eval()
config = timm.data.resolve_model_data_config(net) | {"input_size": (3, int(size), int(size))}
transform = timm.data.create_transform(**config)
images = (transform(Image.open(Path(folder, path)).convert("RGB")) for path in rows.path)
with torch.inference_mode():  # On a CPU, small batches are faster than large ones.
    batches = (torch.stack([next(images) for _ in part]) for part in torch.ones(len(rows)).split(8))
    features = torch.cat([net(batch) for batch in batches]).numpy()
train, val, test = (
    (features[rows.split == name], rows.label[rows.split == name])
    for name in ("train", "val", "test")
)
heads = [LogisticRegression(C=C, max_iter=1000).fit(*train) for C in (0.01, 0.1, 1, 10, 100)]
head = max(heads, key=lambda head: head.score(*val))
print(json.dumps({"val": 100 * head.score(*val), "test": 100 * head.score(*test)}))
