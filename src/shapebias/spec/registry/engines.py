"""The stylization engines. A new one is an entry here and its class in `shapebias.style`."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

_ADAIN = "https://github.com/naoto0804/pytorch-AdaIN/releases/download/v0.0.0"


@dataclass(frozen=True)
class EnginePart:
    """An encoder's or a decoder's weights. With no `url` and no `shipped`, it names a model."""

    architecture: str
    load: str  # the function in `shapebias.style` that opens such a file, or refuses it
    url: str | None = None
    sha256: str | None = None
    shipped: Path | None = None


@dataclass(frozen=True)
class EngineKind:
    load: str  # what in `shapebias.style` makes the engine from the files of its two parts
    encoder: EnginePart
    decoder: EnginePart
    speed_up: float  # over the reference procedure, from docs/speed.md; `plan` uses it
    tested_with: str  # the other engine of the probe of unseen styles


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
        speed_up=2.3,
        tested_with="compact",
    ),
    "compact": EngineKind(
        load="compact:load_compact",
        encoder=EnginePart("resnet18.a1_in1k", "compact:load_encoder"),
        decoder=EnginePart(
            "compact-decoder",
            "compact:load_decoder",
            shipped=Path(str(files("shapebias") / "style/weights/compact_decoder.safetensors")),
        ),
        speed_up=17,
        tested_with="vgg",
    ),
}
PARTS = {p.architecture: p for kind in ENGINES.values() for p in (kind.encoder, kind.decoder)}


def shipped_file(architecture: str) -> Path | None:
    return PARTS[architecture].shipped if architecture in PARTS else None


def published_part(architecture: str) -> EnginePart | None:
    """The part, if it is a file with an address and a checksum."""
    part = PARTS.get(architecture)
    return part if part and part.url else None
