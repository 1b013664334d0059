"""A study's results beside Tables 1 to 4 of Brochu (2019), which are in `published.csv`."""

from collections.abc import Iterator
from importlib.resources import files

import pandas as pd

from shapebias.report.analysis.frames import frame_of
from shapebias.report.analysis.outcomes import CELL
from shapebias.report.results import Results
from shapebias.spec.config.datasets import BUILT_IN
from shapebias.spec.config.sections import Train
from shapebias.spec.frozen import Study
from shapebias.spec.registry import catalogue
from shapebias.spec.registry.engines import ENGINES, PAPERS_ENGINE
from shapebias.spec.registry.model_sources import torchvision_name
from shapebias.spec.registry.regimes import DOMAINS

MODELS = ("resnet34", "squeezenet1_1")  # any other model is compared with the first
SIZE_TOLERANCE = 0.05  # the paper gives the size of the Dice dataset only roughly
METHOD_KEYS = (
    "batch_size",
    "max_updates",
    "framing",
    "optimizer",
    "pretrained",
    "frozen_stages",
    "class_weights",
    "select_by",
    "average_weights",
    "equal_updates",
    "validate_on",
    "dann_head",
    "dann_ramp",
    "precision",
)


def published() -> pd.DataFrame:
    with (files("shapebias.report.analysis") / "published.csv").open() as file:
        return pd.read_csv(file, index_col=CELL)


def paper(results: Results) -> pd.DataFrame:
    study, theirs, rows = results.study, published(), []
    for row in results.frame("summary").to_dict("records"):
        if not study.config.rows[row["regime"]].is_built_in:
            continue
        architecture = torchvision_name(study.models[row["model"]].spec.architecture)
        dataset, model = row["dataset"], architecture if architecture in MODELS else MODELS[0]
        key = (dataset, model, row["regime"])
        if key not in theirs.index:
            continue
        metric = BUILT_IN[dataset].metric  # The study may report another, which is not comparable.
        for domain in DOMAINS:
            ours, their = row[f"{domain}_{metric}"], theirs.loc[key, domain]
            row |= {f"{domain}_ours": ours, f"{domain}_paper": their}
            row[f"{domain}_difference"] = ours - their
        row["not_comparable"] = "; ".join(differences(study, dataset, row["model"]))
        row["split"] = study.split(dataset).name
        rows.append(row | {"paper_model": model, "metric": metric})
    numbers = [f"{d}_{name}" for d in DOMAINS for name in ("ours", "paper", "difference")]
    columns = [*CELL, "paper_model", "metric", *numbers, "state", "not_comparable", "split"]
    return frame_of(rows, columns)


def differences(study: Study, dataset: str, model: str) -> Iterator[str]:
    """Yield each way in which a study differs from Brochu (2019), and so does not reproduce it."""
    config, engine, weights = study.config, study.engine, study.models[model]
    for what, images, full in (
        ("photos", study.datasets[dataset], catalogue.DATASETS[dataset]),
        ("paintings", study.paintings, catalogue.PAINTINGS),
    ):
        if images.source.kind == "rendered":
            yield f"synthetic {what}"
        elif abs(images.count / full.images - 1) > SIZE_TOLERANCE:
            kind = "a sample of" if images.count < full.images else "as many as"
            yield f"{kind} {images.count:,} {what}, not {full.images:,}"
    if torchvision_name(weights.spec.architecture) not in MODELS:
        yield f"another model ({weights.spec.architecture})"
    elif weights.path:
        yield f"weights from a local file ({weights.path.name})"
    wanted = ENGINES[PAPERS_ENGINE]
    papers = [f"sha256:{part.sha256}" for part in (wanted.encoder, wanted.decoder)]
    if engine.name != PAPERS_ENGINE:
        yield f"the {engine.name} stylizer"
    elif [engine.encoder.spec.source, engine.decoder.spec.source] != papers:
        yield "other stylizer weights"
    if config.styles.alpha != 1:
        yield f"alpha {config.styles.alpha:g}, not 1"
    if config.styles.precision != "float32":
        yield f"stylized in {config.styles.precision}"
    train, default = config.train, Train()
    if train.image_size != default.image_size:
        yield f"{train.image_size} px, not {default.image_size}"
    if train.max_epochs < default.max_epochs or train.patience < default.patience:
        yield f"short runs (at most {train.max_epochs} epochs, patience {train.patience})"
    if "validation" in study.targets_of(dataset):
        yield "validation on other images"
    for key in METHOD_KEYS:
        if getattr(train, key) != getattr(default, key):
            yield f"{key} {getattr(train, key)}"
    if train.schedule == "cosine":
        yield "the cosine schedule"
    if config.datasets[dataset].augmentation != BUILT_IN[dataset].augmentation:
        yield "other augmentation"
    mode, search = study.split(dataset).name, config.search
    if mode != "plain":
        yield f"the {mode} split, not the paper's random one (see config/paper.yaml)"
    if not search.rounds or search.method != "widen" or len(config.grid.learning_rates) == 1:
        yield "no search over rates"
