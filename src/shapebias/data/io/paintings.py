"""Which files of a folder are its paintings."""

import re

from shapebias.data.io.trees import Tree

# Kaggle offers train.zip of Painter by Numbers whole and in parts, beside its test paintings.
FOLDERS = r"train(?:_\d)?|test|replacements_for_corrupted_files"
KAGGLES = re.compile(rf"(?:.*?/)??({FOLDERS})/(?:(?:{FOLDERS})/)?(\d+\.jpg)")
# Anyone may have `train/1.jpg` and `test/2.jpg`, so it takes one of these as well.
SIGN_OF_KAGGLE = re.compile(
    r"(?:^|/)(?:train_\d/|replacements_for_corrupted_files/|train\.zip$"
    r"|(?:train|all_data|submission)_info\.csv$)"
)


def paintings_in(tree: Tree) -> list[str]:
    """Of Painter by Numbers, each training painting once. Of any other folder, all images."""
    matches = {name: match for name in tree.images if (match := KAGGLES.fullmatch(name))}
    training = [(name, m[1], m[2]) for name, m in matches.items() if m[1].startswith("train")]
    if not (training and any(map(SIGN_OF_KAGGLE.search, (*tree.archives, *tree.sizes)))):
        return tree.images
    whole = {file for _, folder, file in training if folder == "train"}
    once = [name for name, folder, file in training if folder == "train" or file not in whole]
    return sorted([*once, *(name for name in tree.images if name not in matches)])
