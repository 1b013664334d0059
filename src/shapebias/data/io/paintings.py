"""The files of a folder that serve as paintings for style transfer."""

import re

from shapebias.data.io.trees import Tree

# Kaggle's Painter by Numbers has its training paintings twice, as `train.zip` and in parts such as
# `train_1.zip`. It also has test paintings.
FOLDERS = r"train(?:_\d)?|test|replacements_for_corrupted_files"
KAGGLE_PAINTING = re.compile(rf"(?:.*?/)??({FOLDERS})/(?:(?:{FOLDERS})/)?(\d+\.jpg)")
# Any folder may have `train/1.jpg` and `test/2.jpg`, so one of these names is needed as well.
KAGGLE_MARKER = re.compile(
    r"(?:^|/)(?:train_\d/|replacements_for_corrupted_files/|train\.zip$"
    r"|(?:train|all_data|submission)_info\.csv$)"
)


def paintings_in(tree: Tree) -> list[str]:
    """Return all the images, except for the test paintings and second copies in Kaggle's set."""
    matches = {name: match for name in tree.images if (match := KAGGLE_PAINTING.fullmatch(name))}
    training = [(name, m[1], m[2]) for name, m in matches.items() if m[1].startswith("train")]
    if not (training and any(map(KAGGLE_MARKER.search, (*tree.archives, *tree.sizes)))):
        return tree.images
    in_train = {file for _, folder, file in training if folder == "train"}
    once = [name for name, folder, file in training if folder == "train" or file not in in_train]
    return sorted([*once, *(name for name in tree.images if name not in matches)])
