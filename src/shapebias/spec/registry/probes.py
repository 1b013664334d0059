"""The table of probes.

An entry holds only what is needed to plan a study without importing torch. The probe's class, in
`evaluation/probes/`, holds its images, its measures and the text that describes it.
"""

from dataclasses import dataclass

CUES = "cues"  # The calibrated probe, which `shapebias audit` runs too.


@dataclass(frozen=True)
class ProbeKind:
    class_path: str  # The class as "module:Class", relative to `shapebias.evaluation.probes`.
    version: int = 1  # Raise it when the probe's images change, so that they are made again.
    predictions_version: int | None = None  # Raise it when only its stored predictions change.
    needs_judge: bool = False  # Whether it needs the two networks that synthesise textures.
    stylizations: int = 0  # How many stylized versions it makes of each test image.
    repeats_with_other_engine: bool = False  # The repeat is listed as the probe `other_engine`.
    uses_features: bool = False  # It reads a model's features on the original and stylized images.

    @property
    def needs_paintings(self) -> bool:
        return bool(self.stylizations or self.uses_features)


PROBES = {
    CUES: ProbeKind("cues.probe:Cues", 6, predictions_version=1, needs_judge=True),
    "suppression": ProbeKind("suppression:Suppression", 3),
    "unseen_styles": ProbeKind(
        "unseen_styles:UnseenStyles", 2, stylizations=2, repeats_with_other_engine=True
    ),
    "corruptions": ProbeKind("corruptions:Corruptions", 2),
    "separability": ProbeKind("separability:Separability", 3, uses_features=True),
}

OTHER_ENGINE = "other_engine"  # A study file cannot name this probe.
KINDS = PROBES | {OTHER_ENGINE: ProbeKind("unseen_styles:OtherEngine")}
