"""This module finds the test images to leave out, because a model saw them or they are repeats."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from shapebias.data.io.formats.dicom import of_known_patients
from shapebias.data.io.names import may_be_dicom
from shapebias.data.io.opening import open_tree
from shapebias.data.io.paintings import paintings_in
from shapebias.data.io.trees import Tree
from shapebias.data.layouts.labelled import Labelled, match_classes
from shapebias.data.splits.partition import Sample, with_groups
from shapebias.data.splits.related import Images, Related, matches_in
from shapebias.data.splits.seen import Seen, describe_match, only_train_note
from shapebias.spec.frozen import TargetPart
from shapebias.spec.specs import PLAIN
from shapebias.study.graph import Graph
from shapebias.study.inputs import scan, targets, thumbnails
from shapebias.study.inputs.image_sets import open_labelled
from shapebias.study.inputs.trained_on import seen_by

# Each cause completes a sentence of the report: "The model is scored without those that ...".
IN_TRAINING = "are copies or video frames of training or validation images"
IN_PAINTINGS = "are among the paintings"
SAME_PATIENT = "show a patient who is in the training or validation images"
REPEATED = "repeat another image of the set"
CONFLICTING = "have a copy with another label"
AS_TARGET = {
    "unlabelled": "are set aside for training without labels",
    "validation": "are set aside for validation",
}
GIVEN_SAW = "are known or marked as its training data"


class LeftOut(NamedTuple):
    """This says why a test image is not scored, as a general cause and a detail for that image."""

    cause: str
    detail: str


Exclusions = dict[str, LeftOut]  # The keys are image paths.


class ExtraTest(NamedTuple):
    """This holds the files, labels and near-duplicates of one extra test set."""

    tree: Tree
    found: Labelled
    related: Related  # This covers only the readable images.


class TestSets:
    """This compares a dataset's test split and extra test sets with the images that models saw."""

    def __init__(self, graph: Graph, dataset: str) -> None:
        self.study, self.dataset = graph.study, dataset
        pack, spec = graph.packs[dataset], graph.study.split(dataset)
        self.index = pack.index()
        self.partition = self.index.partition(spec)
        images = thumbnails.of_packed(pack.images, self.index.samples, pack.folder)
        subjects = pack.images.found.subjects if pack.images.found else {}
        self.related = Related(images._replace(samples=with_groups(images.samples, spec, subjects)))
        self.tested = images.only(self.positions_in("test"))
        self.extras = {name: self._open(name) for name in self.study.extra_tests[dataset]}

    def positions_in(self, *splits: str) -> list[int]:
        """Return the positions in the dataset's list of samples of the images in these splits."""
        own = self.partition.splits
        return [n for n, sample in enumerate(self.related.samples) if own[sample.id] in splits]

    def _open(self, name: str) -> ExtraTest:
        extra = self.study.extra_tests[self.dataset][name]
        tree, found, listed = open_labelled(extra)
        known = match_classes(found.labels.values(), self.index.classes)
        samples = sorted(sample._replace(label=known[sample.label]) for sample in listed)
        images = thumbnails.of_files(tree, samples, extra.source.conversion)
        return ExtraTest(tree, found, Related(images))

    @cached_property
    def _paintings(self) -> Images | None:
        if not (self.study.has_paintings and (path := self.study.paintings.path)):
            return None
        digests = scan.content_digests(tree := open_tree(path), paintings_in(tree))
        samples = [Sample(name, name, "", "", "", sha256) for name, sha256 in digests.items()]
        return thumbnails.of_files(tree, samples, PLAIN)

    def _among_paintings(self, images: Images) -> Exclusions:
        """Return the test images to leave out because they duplicate a style-transfer painting."""
        found = matches_in(self._paintings, images, False) if self._paintings else {}
        return {
            path: LeftOut(IN_PAINTINGS, describe_match(m, "painting")) for path, m in found.items()
        }

    @cached_property
    def _targets(self) -> list[tuple[str, TargetPart, Images]]:
        return [
            (key, part, images)
            for key, target in self.study.targets_of(self.dataset).items()
            for part, images in zip(target.parts, targets.thumbnails_of(target), strict=True)
        ]

    def _among_targets(self, related: Related, test_set: str | None) -> Exclusions:
        """Return the test images that are used as target images, or are related to one that is."""
        found = {}
        for key, part, images in self._targets:
            cause, what = AS_TARGET[key], f"{key} target image"
            if test_set and part.test_set == test_set:
                groups = related.group_ids()
                taken = {groups[s.id]: s.path for s in related.samples if s.path in part.files}
                for sample in (s for s in related.samples if groups[s.id] in taken):
                    other = f"in one group with the {what} {taken[groups[sample.id]]}"
                    why = f"taken as {what}" if sample.path in part.files else other
                    found[sample.path] = LeftOut(cause, why)
            else:
                matches = matches_in(images, related.images).items()
                found |= {path: LeftOut(cause, describe_match(m, what)) for path, m in matches}
        return found

    @cached_property
    def of_test_split(self) -> Exclusions:
        """Return the images of the dataset's test split that no model is scored on.

        Duplicates of the style-transfer paintings are always left out. Copies and video frames of
        training or validation images are left out too, unless the user chose the split in the study
        file. In that case they are scored, and the report says so.
        """
        found = self._among_paintings(self.tested) | self._among_targets(Related(self.tested), None)
        if not self.study.config.datasets[self.dataset].names_its_split:
            for position, match in self.related.matches(self.positions_in("train", "val")).items():
                found[self.related.samples[position].path] = LeftOut(
                    IN_TRAINING, describe_match(match)
                )
        return found

    def of_extra(self, name: str) -> Exclusions:
        """Return the images of an extra test set that are left out of the scores, with the reasons.

        Such an image repeats another one in the same set, or matches a training image, a validation
        image, a target image or a style-transfer painting.
        """
        related = self.extras[name].related
        found = {
            sample.path: LeftOut(
                CONFLICTING if differ else REPEATED,
                f"a copy of {other.path}" + ", which has another label" * differ,
            )
            for sample, other, differ in related.repeats()
        }
        seen = self.related.images.only(self.positions_in("train", "val"))
        leaks = matches_in(seen, related.images)
        found |= self._among_paintings(related.images) | self._among_targets(related, name)
        path = self.study.datasets[self.dataset].path
        if path and any(may_be_dicom(sample.path) for sample in related.samples):
            own, trained = ([sample.path for sample in each.samples] for each in (related, seen))
            shared = of_known_patients(self.extras[name].tree, own, open_tree(path), trained)
            found |= dict.fromkeys(
                shared, LeftOut(SAME_PATIENT, "shows a patient of the training data")
            )
        return found | {path: LeftOut(IN_TRAINING, describe_match(m)) for path, m in leaks.items()}

    def groups_in_test_split(self) -> dict[str, str]:
        """Return a map from each test image's path to its group of related images.

        Related images are near-duplicates, for example. The groups include any that were not known
        when the dataset was split. If the user chose how the split groups images, the result is
        empty, so that the user's groups apply.
        """
        if self.study.config.datasets[self.dataset].split not in (None, "auto", "official"):
            return {}
        group_ids = self.related.group_ids(self.partition.group_ids)
        return {sample.path: group_ids[sample.id] for sample in self.tested.samples}

    def groups_in(self, name: str) -> dict[str, str]:
        """Return a map from each path in an extra test set to its group of related images.

        Related images are near-duplicates, for example.
        """
        related = self.extras[name].related
        group_ids = related.group_ids()
        return {sample.path: group_ids[sample.id] for sample in related.samples}

    @cached_property
    def given(self) -> dict[str, Seen]:
        """Return the images that each given (already trained) model is known to have seen.

        These are its training and validation images if shapebias trained the model and they can be
        found. Otherwise they are the images that the dataset marks as `train`.
        """
        marked = [n for n, sample in enumerate(self.related.samples) if sample.official == "train"]
        images = self.related.images.only(marked)
        seen = Seen({sample.sha256 for sample in images.samples}, images if marked else None)
        seen = seen._replace(note=only_train_note(self.index.samples))
        found = {}
        for name, row in self.study.config.given.items():
            if row.dataset in (None, self.dataset):
                own = seen_by(row.path) or seen
                found[name] = own if own.digests else seen._replace(note=own.note)
        return found

    def of_given(self, name: str) -> Iterator[tuple[str | None, Exclusions]]:
        """Yield each test set's name, with the images in that set that a user's model has seen.

        The dataset's own test split has the name None.
        """
        extras = ((key, extra.related.images) for key, extra in self.extras.items())
        for test_set, images in ((None, self.tested), *extras):
            reasons = self.given[name].among(images)
            yield test_set, {path: LeftOut(GIVEN_SAW, why) for path, why in reasons.items()}
