"""Stop a study before any training if its images cannot give a true result."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from shapebias.common.errors import UserError, first_few, suggest
from shapebias.common.files import write_text
from shapebias.common.spreadsheets import as_csv
from shapebias.data.layouts.labelled import advice, class_matcher
from shapebias.data.sets.reading import Images, too_many_rejected
from shapebias.data.sets.relating import Related
from shapebias.data.sets.roles import AS_TARGET
from shapebias.data.sets.table import LABELLED, UNLABELLED, VALIDATION, ImageTable
from shapebias.data.splits.stratified import check_classes, check_metric
from shapebias.spec import paths
from shapebias.spec.config.study_file import Config
from shapebias.spec.frozen import EXTRA
from shapebias.spec.registry.regimes import BASE
from shapebias.study.inputs.sets import paths_of, title_of, under_key


def write_rejected(dataset: str, rows: Iterable[tuple[str, str, str]], is_preview: bool) -> Path:
    """Write `rejected.csv` from the path, reason and set of each unusable image."""
    path = Path(paths.DATA_FILES["rejected"].format(dataset=dataset))
    if is_preview:
        path = paths.STATE / "preview" / dataset / path.name
    else:  # This folder tells the next command that the files in `results/` are the study's own.
        (paths.STATE / "studies").mkdir(parents=True, exist_ok=True)
    titled = ((file, why, title_of(name)) for file, why, name in rows)
    write_text(path, as_csv(("path", "reason", "set"), titled))
    return path


def check_sets(config: Config, dataset: str, sets: Mapping[str, Images], is_preview: bool) -> None:
    entry = config.datasets[dataset]
    classes = set(sets[BASE].found.labels.values()) if BASE in sets else set()
    class_of = class_matcher(classes)
    for name, images in sets.items():
        with under_key(dataset, name):
            found, count = images.found, len(images.samples)
            if problem := too_many_rejected(count, found.rejected, entry.max_rejected):
                rows = ((*row, n) for n, own in sets.items() for row in own.found.rejected.items())
                raise UserError(
                    f"{problem} {write_rejected(dataset, rows, is_preview)} lists them all. Repair "
                    f"them, or set `datasets.{dataset}.max_rejected` to a higher share."
                )
            labels = set(found.labels.values())
            others = {label for label in labels if label and not class_of(label)}
            if name == BASE:
                _check_can_be_split(images)
                check_metric(entry.metric, len(classes))
            elif classes and others and (others == labels or not entry.skip_other_classes):
                first = min(others)
                remedy = f"Give {first_few(others)} the dataset's names with `rename`"
                if others != labels:
                    skip = advice(skip_other_classes=True)
                    remedy += f", or score only the shared classes with {skip}"
                raise UserError(
                    f"'{first}' is not a class of the dataset. {suggest(first, classes)} {remedy}."
                )


def _check_can_be_split(images: Images) -> None:
    found = images.found
    try:
        if lost := set(found.labels.values()) - {sample.label for sample in images.samples}:
            raise UserError(f"No image of the class {first_few(lost)} can be read.")
        check_classes(sample.label for sample in images.samples)
    except UserError as error:
        reasons = first_few(f"{name} ({reason})" for name, reason in found.rejected.items())
        raise UserError(f"{error} Rejected: {reasons}." if reasons else error) from None


def check_relations(dataset: str, related: Related) -> None:
    """Stop if two sets share ids that may be chance, or if one set only repeats another."""
    for title, count, first, second in related.collisions:
        if not {first.set, second.set} <= AS_TARGET.keys():
            one, other = title_of(first.set), title_of(second.set)
            raise UserError(
                f"datasets.{dataset}: The sets {one} and {other} share {count:,} ids in {title}, "
                f"as {first.path} and {second.path} do. If these are the same patients, animals or "
                f"recordings, set {advice(shared_ids=True)}, and no model is scored on any that it "
                f"used. If each set has its own numbering, set {advice(shared_ids=False)}. If only "
                f"some sets share a numbering, list those, as in {advice(shared_ids=[one, other])}."
            )
    files: dict[frozenset[tuple[str, str]], str] = {}
    for name, own in related.sets.items():
        content = frozenset((sample.sha256, sample.label) for sample in own.samples)
        if name.startswith(EXTRA) and files.setdefault(content, name) != name:
            raise UserError(
                f"datasets.{dataset}.extra_tests: {title_of(files[content])} and {title_of(name)} "
                "hold the same files, which would count twice. Remove one of them."
            )
    pairs = [(related.samples[a], related.samples[b]) for a, b, _ in related.duplicates]
    for trained, title in ((BASE, "the dataset"), (LABELLED, "the labelled target images")):
        copies = (pair for pair in pairs if {s.set for s in pair} == {trained, VALIDATION})
        if shared := {s.path for pair in copies for s in pair if s.set == VALIDATION}:
            raise UserError(
                f"datasets.{dataset}.validation: {len(shared):,} of these images are also in "
                f"{title}, and may be trained on: {first_few(shared)}. Remove them from one of the "
                "two."
            )


def check_table(config: Config, dataset: str, table: ImageTable) -> None:
    """Stop if a model would have no test image left, or target images take a whole test set."""
    for name in config.datasets[dataset].extra_tests:
        for key in paths_of(config, dataset).keys() & AS_TARGET.keys():
            if {row.cause for row in table.images_of(EXTRA + name)} == {AS_TARGET[key]}:
                value = f"[{name}]" if key == UNLABELLED else f"{{{name}: 30}}"
                raise UserError(
                    f"datasets.{dataset}.{key}: These are the images, videos or patients of the "
                    f"test set {name}. To use some of them and test on the rest, write `{key}: "
                    f"{value}`."
                )
    if not table.scored(BASE):
        causes = " or ".join(sorted({row.cause for row in table.split("test")}))
        raise UserError(
            f"No test image of {dataset} is left to score, because they all {causes}. Keep the "
            "test images out of training, of the target images and of `styles.path`."
        )
    if seen_all := [model for model in table.seen if not table.scored(BASE, model)]:
        raise UserError(
            f"No test image of {dataset} is left to score for {seen_all[0]}, which has seen them "
            "all. Put images that it has not seen into a `test` folder, with `split: official`."
        )
