"""The linear head of `frozen_adapt`, which learns from the source and from any target images.

It is a ridge regression on one-hot labels, in three steps:

1. Fit for the target. Leave-one-out on the target labels chooses how much the source counts, and
   whether the head must ignore the directions from the source's mean feature to each site's.
2. Self-train: fit again, with the head's own labels for the unlabelled images.
3. Repair the source: fit what is left of its labels, while the outputs on target images stay put.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from shapebias.data.loading.batches import NO_LABEL
from shapebias.models.calibration import best_scale, calibrate
from shapebias.spec.calibration import OUT_OF_FOLD, POOLED, Calibration
from shapebias.training.frozen.head import NAMES_MAY_COST, Head, Labelled
from shapebias.training.frozen.ridge import Ridge, Rows

PENALTY = 0.3  # for features whose mean length is 1, and a weight of 1 for each target label
# The whole source counts as much as so many target labels of each class.
SOURCE_WORTHS, WORTH_WITHOUT_LABELS = (100, 30, 10, 3, 1, 0.3), 10
AVERAGED = 4  # A few labels rank the settings noisily, so the best ones are averaged.
SELF_TRAINING_ROUNDS = 2
# The weight of one pseudo-label, and the most that they weigh together for each class.
PSEUDO_WEIGHT, PSEUDO_WORTH = 0.3, 30
HOLD_WEIGHT = 3  # In the last step, a target image holds its output as firmly as 3 source images.
CONSTRAINT = 1e4  # A row with this weight is fitted all but exactly.
BIAS_INPUT = 3  # A constant input stands for the bias. A large one is hardly penalised.
FOLDS = 10
ENOUGH_TO_CALIBRATE = 20  # With fewer target labels, the validation images count too.


class Target(NamedTuple):
    features: Tensor
    labels: Tensor  # `NO_LABEL` marks the unlabelled ones.
    sites: Tensor
    groups: Tensor  # Related images have the same number, and stay in one fold.

    def only(self, chosen: Tensor) -> "Target":
        return Target(*(column[chosen] for column in self))


class Setting(NamedTuple):
    source_worth: float
    ignores_sites: bool
    from_names: bool


class Adapted(NamedTuple):
    head: Head
    settings: list[Setting]
    # The logits of each labelled target image from heads that saw nothing of its group, or None if
    # there are not two groups.
    held_out: Tensor | None
    calibration: Calibration | None = None  # It comes from `held_out`, and is not yet applied.


class Problem:
    """A source to which heads are fitted for various target images, sharing the costly products.

    `widths` divides a row of features into blocks, such as those of several backbones, which are
    scaled to count equally. `names` holds a zero-shot classifier's weights, if there is one.
    `others` holds the features of all the target images that will be fitted to.
    """

    def __init__(
        self,
        train: Labelled,
        val: Labelled,
        others: Tensor,
        classes: int,
        widths: Sequence[int],
        names: Tensor | None = None,
        class_weights: bool = False,
    ) -> None:
        self.val, self.classes, self.class_weights = val, classes, class_weights
        self.mean = train.features.mean(dim=0)
        blocks = (train.features - self.mean).split(list(widths), dim=1)
        lengths = [b.norm(dim=1).mean().clamp_min(1e-12).expand(b.shape[1]) for b in blocks]
        self.scale = torch.cat(lengths) * len(widths) ** 0.5
        names = None if names is None else (names - names.mean(dim=0)) * self.scale
        # The solution lies in the span of the rows, which with few images is a far smaller space.
        self.basis: Tensor | None = None
        if len(train.labels) + len(others) + classes < len(self.mean):
            spanned = [(rows - self.mean) / self.scale for rows in (train.features, others)]
            spanned += [] if names is None else [names]
            self.basis = torch.linalg.qr(torch.cat(spanned).T.double()).Q
        self.source = self._rows(self._inputs(train.features), train.labels)
        self.starts = {False: torch.zeros_like(self.source.moment)}
        if names is not None:
            start = pad(self._in_basis(names), (0, 1)).T
            logits = self.source.inputs @ start
            fit = (logits * self.source.outputs).sum() / logits.square().sum().clamp_min(1e-12)
            self.starts[True] = fit.clamp_min(0) * start

    def _in_basis(self, rows: Tensor) -> Tensor:
        return rows.double() if self.basis is None else rows.double() @ self.basis

    def _inputs(self, features: Tensor) -> Tensor:
        return pad(self._in_basis((features - self.mean) / self.scale), (0, 1), value=BIAS_INPUT)

    def _rows(self, inputs: Tensor, labels: Tensor) -> Rows:
        weights = None
        if self.class_weights and len(labels):
            weights = 1 / labels.bincount()[labels].double()
            weights /= weights.mean()
        return Rows(inputs, one_hot(labels, self.classes).double(), weights)

    def fit(self, target: Target) -> tuple[Head, list[Setting]]:
        """Return the head for these target images, and the settings that it is the mean of."""
        inputs, is_known = self._inputs(target.features), target.labels != NO_LABEL
        known = self._rows(inputs[is_known], target.labels[is_known])
        # Nothing can show that a site without labels is better served by keeping its direction.
        sites = target.sites.unique()
        ignorable = {True: sites, False: sites[~torch.isin(sites, target.sites[is_known])]}
        directions = {
            key: self._directions(inputs, own[:, None] == target.sites)
            for key, own in ignorable.items()
        }

        def ridge(setting: Setting, *more: tuple[float, Rows]) -> Ridge:
            share = setting.source_worth * self.classes / len(self.source.inputs)
            ignored = (CONSTRAINT, directions[setting.ignores_sites])
            return Ridge([(min(1, share), self.source), (1, known), ignored, *more], PENALTY)

        def mean_weights(*more: tuple[float, Rows]) -> Tensor:
            each = [ridge(s, *more).weights(self.starts[s.from_names]) for s in settings]
            return torch.stack(each).mean(dim=0)

        if is_known.any():
            errors = {}
            for worth, ignores_sites in product(SOURCE_WORTHS, (True, False)):
                solved = ridge(Setting(worth, ignores_sites, False))
                for from_names, start in self.starts.items():
                    missed = solved.left_out_errors(known, solved.weights(start))
                    error = known.weights @ missed.square().sum(dim=1)
                    errors[Setting(worth, ignores_sites, from_names)] = float(error)
            settings = sorted(errors, key=errors.__getitem__)[:AVERAGED]
        else:
            plain = Setting(WORTH_WITHOUT_LABELS, True, False)
            settings = [plain._replace(from_names=self._names_suit(ridge(plain)))]
        weights, unknown = mean_weights(), inputs[~is_known]
        for _ in range(SELF_TRAINING_ROUNDS if len(unknown) else 0):
            guessed = self._rows(unknown, (unknown @ weights).argmax(dim=1))
            weight = min(PSEUDO_WEIGHT, PSEUDO_WORTH * self.classes / len(unknown))
            weights = mean_weights((weight, guessed))
        held = Rows(inputs, inputs @ weights)
        weights = Ridge([(1, self.source), (HOLD_WEIGHT, held)], PENALTY).weights(weights)
        return self._head(weights, any(s.from_names for s in settings)), settings

    def _directions(self, inputs: Tensor, members: Tensor) -> Rows:
        """Return rows that ask for no change of output from the source's mean to each site's."""
        directions = normalize(members.double(), p=1) @ inputs - self.source.inputs.mean(dim=0)
        return Rows(directions, directions.new_zeros(len(directions), self.classes))

    def _names_suit(self, ridge: Ridge) -> bool:
        """Return whether a start from the class names costs little on the validation images."""
        top1 = {
            from_names: self._head(ridge.weights(start), from_names).scores(self.val).balanced()
            for from_names, start in self.starts.items()
        }
        return True in top1 and top1[True] >= top1[False] - NAMES_MAY_COST

    def _head(self, weights: Tensor, from_names: bool) -> Head:
        slopes = weights[:-1] if self.basis is None else self.basis @ weights[:-1]
        weight = slopes.T / self.scale
        bias = BIAS_INPUT * weights[-1] - weight @ self.mean.double()
        return Head(weight.float(), bias.float(), PENALTY, from_names)

    def cross_validate(self, target: Target) -> Tensor | None:
        """Return each labelled image's logits from a head that was fitted without its group.

        The settings are chosen anew in each fold, so the choice does not flatter the estimate.
        """
        is_known = target.labels != NO_LABEL
        groups = target.groups[is_known].unique()
        if len(groups) < 2:
            return None
        logits = target.features.new_zeros(len(is_known), self.classes)
        for fold in range(min(FOLDS, len(groups))):
            is_out = torch.isin(target.groups, groups[fold::FOLDS])
            logits[is_out] = self.fit(target.only(~is_out))[0](target.features[is_out])
        return logits[is_known]

    def adapt(self, target: Target) -> Adapted:
        """Fit the head, and scale it to suit the validation images and held-out target images."""
        (head, settings), held_out = self.fit(target), self.cross_validate(target)
        logits, labels = head(self.val.features), self.val.labels
        if held_out is None:
            return Adapted(head.scaled(best_scale(logits, labels)), settings, None)
        known = target.labels[target.labels != NO_LABEL]
        scale = best_scale(torch.cat([logits, held_out]), torch.cat([labels, known]))
        calibration = Calibration(1.0, POOLED, len(labels) + len(known))
        if len(known) >= ENOUGH_TO_CALIBRATE:
            calibration = calibrate(scale * held_out, known, OUT_OF_FOLD)
        return Adapted(head.scaled(scale), settings, scale * held_out, calibration)
