"""The table of engines. To add one, add an entry here and a class in `shapebias.style`."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

_ADAIN = "https://github.com/naoto0804/pytorch-AdaIN/releases/download/v0.0.0"


@dataclass(frozen=True)
class EnginePart:
    """An encoder or a decoder. Without `url` or `shipped`, it is a pretrained classifier."""

    architecture: str
    load: str  # This function in `shapebias.style` loads the weights, or rejects a wrong file.
    url: str | None = None
    sha256: str | None = None
    shipped: Path | None = None


@dataclass(frozen=True)
class EngineKind:
    load: str  # This callable in `shapebias.style` builds the engine from the two weight files.
    encoder: EnginePart
    decoder: EnginePart
    tested_with: str  # The probe `unseen_styles` also stylizes with this other engine.


PAPERS_ENGINE = "vgg"
ENGINES = {
    "vgg": EngineKind(
        load="vgg:VggEngine",
        encoder=EnginePart(
            "vgg-encoder",
            "vgg:load_encoder",
            url=f"{_ADAIN}/vgg_normalised.pth",
            sha256="804ca2835ecf7539f0cd2a7ac3c18ce81e6f8468969ae7117ac0c148d286bb4a",
        ),
        decoder=EnginePart(
            "vgg-decoder",
            "vgg:load_decoder",
            url=f"{_ADAIN}/decoder.pth",
            sha256="379ca41d59f3a37eed3599bbbc2560c19da5c458870a5ffd3a9dd41aa88f9472",
        ),
        tested_with="compact",
    ),
    "compact": EngineKind(
        load="compact:CompactEngine",
        encoder=EnginePart("resnet18.a1_in1k", "compact:load_encoder"),
        decoder=EnginePart(
            "compact-decoder",
            "compact:load_decoder",
            shipped=Path(str(files("shapebias") / "style/weights/compact_decoder.safetensors")),
        ),
        tested_with="vgg",
    ),
}
PARTS = {p.architecture: p for kind in ENGINES.values() for p in (kind.encoder, kind.decoder)}


def shipped_file(architecture: str) -> Path | None:
    return PARTS[architecture].shipped if architecture in PARTS else None


def published_part(architecture: str) -> EnginePart | None:
    part = PARTS.get(architecture)
    return part if part and part.url else None
