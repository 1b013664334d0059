"""Expanding a study's config into specs."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from shapebias.study import specs
from shapebias.study.config import Grid
from shapebias.study.frozen import Study
from shapebias.study.regimes import REGIMES, STYLIZED

PILOT_BATCHES = 20


class Cell(NamedTuple):
    dataset: str
    model: str
    regime: str

    def __str__(self) -> str:
        return "/".join(self)


def cells(grid: Grid) -> list[Cell]:
    return [Cell(*names) for names in product(grid.datasets, grid.models, grid.regimes)]


def settings(grid: Grid, regime: str) -> Iterator[specs.Setting]:
    lambdas = grid.dann_lambda if REGIMES[regime].adversarial else (None,)
    for rates, decay, gamma, weight in product(
        grid.learning_rates, grid.weight_decay, grid.gamma, lambdas
    ):
        yield specs.Setting(
            classifier_rate=rates[0],
            backbone_rate=rates[1],
            weight_decay=decay,
            gamma=gamma,
            dann_lambda=weight,
        )


def pack_spec(study: Study, dataset: str) -> specs.PackSpec:
    return specs.PackSpec(source=study.datasets[dataset].source, version=specs.PACK_VERSION)


def bank_spec(study: Study) -> specs.BankSpec:
    return specs.BankSpec(
        paintings=study.paintings.source,
        engine=study.config.styles.engine,
        encoder=study.encoder.spec,
        decoder=study.decoder.spec,
        size=study.config.train.image_size,
        version=specs.BANK_VERSION,
    )


def stylized_spec(study: Study, dataset: str) -> specs.StylizedSpec:
    return specs.StylizedSpec(
        photos=pack_spec(study, dataset),
        bank=bank_spec(study),
        alpha=study.config.styles.alpha,
        seed=study.config.seed,
        version=specs.STYLIZE_VERSION,
        precision=study.config.styles.precision,
    )


def run_specs(study: Study, cell: Cell) -> list[specs.RunSpec]:
    config, stylized = study.config, stylized_spec(study, cell.dataset)
    recipe = specs.AugmentationSpec(**config.datasets[cell.dataset].augmentation.model_dump())
    return [
        specs.RunSpec(
            photos=stylized.photos,
            stylized=stylized if STYLIZED in REGIMES[cell.regime].domains else None,
            split=config.split(cell.dataset),
            model=study.models[cell.model].spec,
            regime=cell.regime,
            setting=setting,
            augmentation=recipe,
            image_size=config.train.image_size,
            batch_size=config.train.batch_size,
            max_epochs=config.train.max_epochs,
            patience=config.train.patience,
            milestones=config.train.milestones,
            seed=config.grid.seeds[0],
            version=specs.TRAIN_VERSION,
            precision=config.train.precision,
        )
        for setting in settings(config.grid, cell.regime)
    ]


def pilot_spec(run: specs.RunSpec) -> specs.RunSpec:
    return specs.RunSpec(**run.model_dump() | {"max_epochs": 1, "max_batches": PILOT_BATCHES})
