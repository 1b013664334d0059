"""A row of the results, and its three kinds: trained, a linear head, and given."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from shapebias.spec.config.rows import as_shares
from shapebias.spec.config.sections import Grid, Styles, Train
from shapebias.spec.registry.model_sources import DEFAULT_TEACHER
from shapebias.spec.registry.regimes import LABELLED, STYLIZED, RegimeKind
from shapebias.spec.registry.views import VIEWS
from shapebias.spec.specs import Views


@dataclass(frozen=True, kw_only=True)
class Row:
    """A row's final settings, after a variant's overrides, and what holds for its kind."""

    has_loop: ClassVar[bool] = False  # Whether it has epochs, hyperparameters and a search.
    # Whether the study fits the model. Only then can it store, recommend or look into it.
    is_fitted: ClassVar[bool] = True
    is_one_run: ClassVar[bool] = False  # Whether one run stands for every seed.

    regime: str
    method: RegimeKind
    styles: Styles
    grid: Grid
    train: Train
    is_built_in: bool = False  # Whether it is a built-in regime under its own name.
    builds_on: str | None = None
    augmentation: dict[str, Any] = field(default_factory=dict)
    model: str | None = None  # A variant's own model, in place of the grid's.

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.grid.seeds[:1] if self.is_one_run else self.grid.seeds

    @property
    def targets(self) -> tuple[str, ...]:
        """The kinds of target image that it trains on, where a dataset has them."""
        return tuple(
            key for key in self.method.targets if key != LABELLED or self.train.use_labelled
        )

    @property
    def teachers(self) -> tuple[str, ...]:
        return (self.train.teacher or DEFAULT_TEACHER) if self.method.has_teacher else ()

    @property
    def views(self) -> Views | None:
        return as_shares(self.train.views or self.method.views) if self.method.views else None

    @property
    def stylizes_online(self) -> bool:
        views = self.views or ()
        return self.method.online or any(VIEWS[name].needs_paintings for name, _ in views)

    @property
    def needs_paintings(self) -> bool:
        validates = self.has_loop and self.train.validate_on in (STYLIZED, "both")
        return validates or self.stylizes_online or STYLIZED in self.method.domains


class TrainedRow(Row):
    """A network that is trained for each setting of the grid."""

    has_loop = True


class HeadRow(Row):
    """A linear head on frozen features. Fitting it uses no random numbers."""

    is_one_run = True


class GivenModelRow(Row):
    """A model that was trained elsewhere. It is scored under each seed, to pair with other rows."""

    is_fitted = False
