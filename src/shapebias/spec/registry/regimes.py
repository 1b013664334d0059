"""The table of regimes.

An entry holds only what is needed to plan a study without importing torch. The regime's class, in
`training/regimes/`, holds its behaviour and the text that describes it.
"""

from dataclasses import dataclass

BASE, STYLIZED = DOMAINS = ("base", "stylized")
UNLABELLED, LABELLED = TARGETS = ("unlabelled", "labelled")
CROPPED = "cropped"  # The test set of the centre crops from which stylized images are made.


@dataclass(frozen=True)
class RegimeKind:
    class_path: str  # "module:Class", relative to `shapebias.training.regimes`.
    domains: tuple[str, ...] = (BASE,)  # It trains on these, and by default validates on them.
    # It also trains on these kinds of target image. A dataset must have at least one of them.
    targets: tuple[str, ...] = ()
    sees_sites: bool = True  # Whether the target images' sites and groups affect the result.
    adversarial: bool = False  # Whether the grid's `dann_lambda` applies.
    online: bool = False  # Whether it stylizes images during training, and so needs paintings.
    has_teacher: bool = False  # Whether it learns from the models that `train.teacher` names.
    is_head: bool = False  # Whether its rows are of the kind `HeadRow`.
    recipe: int = 1  # Raise this when the same settings give another result.
    checks_model: bool = False  # Whether to call its `check_model` before any job starts.
    builds_on: str | None = None  # The tables also show its difference from this regime.
    # Its defaults for the `train:` keys of the same names.
    views: dict[str, float] | None = None
    anchor: float = 0
    average_weights: bool = False


FROZEN, FROZEN_ADAPT, ADAPT = "frozen", "frozen_adapt", "adapt"
REGIMES = {
    "base": RegimeKind("supervised:Base"),
    "stylized": RegimeKind("supervised:Stylized", (STYLIZED,)),
    "mixed": RegimeKind("supervised:Mixed", DOMAINS),
    "dann": RegimeKind("dann:Dann", DOMAINS, adversarial=True, builds_on="mixed"),
    "online": RegimeKind("online:Online", online=True, builds_on="dann"),
    "online_dann": RegimeKind("online:OnlineDann", adversarial=True, online=True, builds_on="dann"),
    "mixstyle": RegimeKind("mixstyle:MixStyle", checks_model=True),
    "shape": RegimeKind(
        "view_mix:Shape",
        views={"photo": 0.35, "outline": 0.25, "flat_colour": 0.2, "randconv": 0.2},
        anchor=5,
        average_weights=True,
    ),
    "greyscale": RegimeKind("baselines:Greyscale", views={"photo": 1, "greyscale": 1}),
    "trivial_augment": RegimeKind("baselines:TrivialAugment", views={"trivial_augment": 1}),
    "randconv": RegimeKind("baselines:RandConv", views={"photo": 1, "randconv": 1}),
    "outline": RegimeKind("baselines:Outline", views={"photo": 1, "outline": 1}),
    "color_jitter": RegimeKind("baselines:ColorJitter", views={"color_jitter": 1}),
    FROZEN: RegimeKind("frozen:Frozen", is_head=True),
    FROZEN_ADAPT: RegimeKind("frozen:FrozenAdapt", targets=TARGETS, is_head=True),
    ADAPT: RegimeKind(
        "adapt:Adapt",
        targets=TARGETS,
        has_teacher=True,
        recipe=2,
        views={"photo": 1, "color_jitter": 1},
        anchor=5,
        average_weights=True,
    ),
}

# A study file cannot name these three. They stand for a model that the user trained elsewhere, for
# a regime from the user's own file, and for `dann` with `train.dann_domain: unlabelled`.
GIVEN, OWN, TARGET_DANN = "given", "own", "target_dann"
KINDS = REGIMES | {
    GIVEN: RegimeKind("supervised:Given"),
    OWN: RegimeKind("own:Own"),
    TARGET_DANN: RegimeKind(
        "dann:TargetDann", targets=(UNLABELLED,), sees_sites=False, adversarial=True
    ),
}
