"""Renames a checkpoint's tensors, for example to drop DataParallel's prefix."""

import re
from collections.abc import Collection, Mapping

from torch import Tensor

from shapebias.common.errors import UserError, first_few
from shapebias.models.weight_files import State

# DataParallel and torch.compile add these prefixes.
WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")
OLD_DENSENET = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12])")
# Only training uses these: a loss's class weights, and the Inception networks' auxiliary heads.
UNUSED = re.compile(r"(.*\.)?(criterion|loss\w*|aux[12]|AuxLogits)\.|n_averaged$")


def renamed_for(own: Collection[str], head: str, weights: Mapping[str, Tensor]) -> State:
    """Rename weights to a network's `own` keys. Any others are kept, for `load_all` to report."""
    state = {
        OLD_DENSENET.sub(r"\1\2", key if key in own else WRAPPERS.sub("", key)): value
        for key, value in weights.items()
        if key in own or not UNUSED.match(key)
    }
    body = [key for key in own if not key.startswith(f"{head}.") and "num_batches" not in key]
    guesses = {key.removesuffix(body[0]) for key in state if f".{key}".endswith(f".{body[0]}")}
    prefixes = [prefix for prefix in guesses if all(prefix + key in state for key in body)]
    if len(prefixes) > 1:
        raise UserError(
            f"The weights hold several networks, under {first_few(prefixes)} Save only one."
        )
    if prefixes and prefixes[0]:  # For example, a Lightning module adds `model.`.
        inner = {key.removeprefix(prefixes[0]): value for key, value in state.items()}
        state = inner if len(inner) == len(state) else state
    # Users often replace the last layer by Sequential(Dropout(), Linear()).
    nested = [key for key in state if re.fullmatch(rf"{re.escape(head)}\.\d+\.(weight|bias)", key)]
    if len({key.rpartition(".")[0] for key in nested}) == 1:
        state |= {f"{head}.{key.rpartition('.')[2]}": state.pop(key) for key in nested}
    return state
