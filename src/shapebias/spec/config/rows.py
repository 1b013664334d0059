"""The settings of each row of a study: a regime, a variant or a given model."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from shapebias.spec.config.datasets import Augmentation
from shapebias.spec.config.fields import Names, Section, overrides
from shapebias.spec.config.sections import Grid, Styles, Train
from shapebias.spec.registry.regimes import LABELLED, STYLIZED, RegimeKind
from shapebias.spec.registry.views import VIEWS
from shapebias.spec.specs import Views

StylesOverrides = overrides(Styles, ("path", "render", "shard_size", "max_rejected", "test"))
AugmentationOverrides = overrides(Augmentation)
GridOverrides = overrides(Grid, ("datasets", "models", "regimes", "seeds"))
TrainOverrides = overrides(Train, ("framing", "device"))
# A linear head is fitted to stored features, so these are the only keys of a variant that it uses.
HEAD_KEYS = ("train.image_size", "train.class_weights", "train.validate_on")
JOIN = "+"  # Joins the names of several backbones into the name of one model.


def _file_and_class(place: str) -> str:
    if not re.fullmatch(r".+\.py:\w+", place):
        raise ValueError("should name a file and a class in it, as in my_regime.py:MyRegime")
    return place


class Variant(Section):
    regime: str
    """The regime that the variant starts from."""
    model: Names | None = None
    """A model in place of the grid's. `frozen_adapt` takes a list, shown as `dino+clip`."""
    styles: StylesOverrides = StylesOverrides()  # type: ignore[valid-type]
    augmentation: AugmentationOverrides = AugmentationOverrides()  # type: ignore[valid-type]
    grid: GridOverrides = GridOverrides()  # type: ignore[valid-type]
    train: TrainOverrides = TrainOverrides()  # type: ignore[valid-type]

    def unused_key(self, method: RegimeKind) -> str | None:
        """Return a key that the variant sets although its regime ignores it, if there is one."""
        given = self.model_dump(exclude_none=True, exclude={"regime", "model"})
        keys = [(section, f"{section}.{key}") for section in given for key in given[section]]
        if method.is_head:
            used = (*HEAD_KEYS, "train.use_labelled" if method.targets else "train.select_by")
            return next((key for _, key in keys if key not in used), None)
        needs = {
            "styles": STYLIZED in method.domains or method.online,
            "styles.alpha": not method.online,
        }
        needs |= dict.fromkeys(
            ("grid.dann_lambda", "train.dann_head", "train.dann_ramp"), method.adversarial
        )
        needs["train.dann_domain"] = method.adversarial and not method.online
        needs["train.teacher"] = method.has_teacher
        needs["train.use_labelled"] = LABELLED in method.targets
        needs |= dict.fromkeys(("train.online_share", "train.online_alpha"), method.online)
        needs |= dict.fromkeys(("train.views", "train.anchor"), bool(method.views))
        if any(VIEWS[name].needs_paintings for name in given["train"].get("views", ())):
            needs |= {"styles": True, "styles.alpha": False, "train.online_alpha": True}
        return next((k for s, k in keys if not (needs.get(s, True) and needs.get(k, True))), None)


class OwnRegime(Section):
    model_config = ConfigDict(serialize_by_alias=True)

    place: Annotated[str, AfterValidator(_file_and_class)] = Field(alias="class")
    """The file and the class in it, as in `noisy.py:Noisy`."""
    targets: tuple[Literal["unlabelled", "labelled"], ...] = ()
    """The target images that it also trains on: `[unlabelled]`, `[labelled]` or both."""


def backbones_in(model: str) -> list[str]:
    return model.split(JOIN)


def as_shares(parts: Mapping[str, float]) -> Views:
    """Scale the views' weights to add up to 1, and sort them by name."""
    return tuple((name, round(parts[name] / sum(parts.values()), 9)) for name in sorted(parts))
