"""The same images through our loader and a plain PyTorch one.

Both loaders apply the paper's augmentation for Dogs vs. Cats.
"""

from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from shapebias.data.io.shards import Shards
from shapebias.data.io.trees import Folder
from shapebias.data.loading.batches import Example, Subset
from shapebias.data.pack import pack
from shapebias.data.sets.reading import read_set
from shapebias.data.transforms.framing import Framing
from shapebias.spec.config.datasets import ImageKeys
from shapebias.spec.specs import AugmentationSpec, RunSpec
from shapebias.training.checkup import trial_spec

SIZE, BATCH = 224, 64
DVC = AugmentationSpec(color_jitter=0.25, rotation=0, min_crop=0.33, plain_crop=True)
FINISH = [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
RECIPE = [
    transforms.RandomHorizontalFlip(),
    transforms.ColorJitter(0.25, 0.25, 0.25, 0.25),
    transforms.RandomChoice(
        [
            transforms.Resize((SIZE, SIZE)),
            transforms.RandomCrop(SIZE, pad_if_needed=True),
            transforms.RandomResizedCrop(SIZE, scale=(0.33, 1)),
        ]
    ),
]


class Files(Dataset):
    """Reads files as torchvision's ImageFolder does. The labels alternate."""

    def __init__(self, paths: list[Path], steps: list) -> None:
        self.paths, self.transform = paths, transforms.Compose([*steps, *FINISH])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, number: int) -> tuple[Tensor, int]:
        return self.transform(Image.open(self.paths[number]).convert("RGB")), number % 2


def plain_loader(paths: list[Path], train: bool, workers: int, device: torch.device) -> DataLoader:
    return DataLoader(
        Files(paths, RECIPE if train else [transforms.Resize((SIZE, SIZE))]),
        BATCH,
        shuffle=train,
        num_workers=workers,
        persistent_workers=True,
        pin_memory=device.type == "cuda",
    )


def our_subset(root: Path, paths: list[Path], folder: Path) -> Subset:
    """Pack the images into shards in `folder`, and return them as a training set.

    The benchmarks do not time this step, because a study packs once for hundreds of epochs.
    """
    names = [path.relative_to(root.resolve()).as_posix() for path in paths]
    labels = {name: str(number % 2) for number, name in enumerate(names)}
    files = read_set(Folder(root), ImageKeys(), labelled=False, names=list(labels))
    pack(files, folder)
    examples = [Example("base", s._replace(label=labels[s.path])) for s in files.images.samples]
    return Subset(examples, ["0", "1"], {"base": Shards([folder])}, Framing(SIZE))


def run_spec(architecture: str, precision: str = "float32") -> RunSpec:
    spec = trial_spec(architecture, SIZE, BATCH, precision)
    return spec.model_copy(update={"augmentation": DVC})
