"""The cache of an audit's conflicts, which take most of its time.

Images that show a single cue are quicker to make again than to store.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import platformdirs
import torch

from shapebias.common import cache
from shapebias.common.hashing import digest, file_digest
from shapebias.data.sets.reading import Files
from shapebias.data.splits.partition import Sample
from shapebias.data.transforms.framing import Framing
from shapebias.evaluation.audit.unseen import SEED, probe_inputs
from shapebias.evaluation.probes.cues.conflicts import conflict_images, conflict_sources
from shapebias.evaluation.probes.cues.judge import Judge
from shapebias.evaluation.probes.stimuli import write_stimuli
from shapebias.models.published import default_weights
from shapebias.spec.config.sections import Model
from shapebias.spec.frozen import published_weights
from shapebias.spec.registry.judges import JUDGE_SIZE, choose
from shapebias.spec.registry.probes import CUES, PROBES

FLAGS = ("--judge-weights", "--partner-weights")


class SynthesisNetworks:
    """The choice of a judge and its partner, given the architectures under test."""

    def __init__(
        self, under_test: Sequence[str], files: Sequence[Path | None] = (None, None)
    ) -> None:
        self.files = files
        self.names = choose(under_test, *(Model(weights=file) for file in files))
        self.identity = [self.names, [file and file_digest(file) for file in files]]

    def open(self, device: torch.device) -> Judge:
        networks = [
            (published_weights(name, flag).spec, file or default_weights(name, flag))
            for name, flag, file in zip(self.names, FLAGS, self.files, strict=True)
        ]
        return Judge.load(networks, JUDGE_SIZE, device)


def cache_folder() -> Path:
    return Path(platformdirs.user_cache_dir("shapebias"), "conflicts")


def cached_conflicts(
    files: Files,
    scored: Sequence[Sample],
    model_framing: Framing,
    networks: SynthesisNetworks,
    limits: tuple[int, int],
    device: torch.device,
) -> Path:
    """Return the cache entry with these images' conflicts, and make them if needed.

    `limits` holds the most source images and conflicts. Two models share their conflicts if they
    have the same input size, and both crop or both squash, with any interpolation.
    """
    name = "crop" if model_framing.crop else "squash"
    framing = Framing.named(name, max(model_framing.shape), "bilinear")
    samples = conflict_sources(scored, SEED, limits[0])
    sources = [(s.id, s.path, s.label, s.sha256, s.cluster) for s in samples]
    settings = (name, framing.size, files.conversion.digest, limits[1], PROBES[CUES].version)
    key = digest(sources, settings, networks.identity)[:24]

    def make(folder: Path) -> None:
        inputs = replace(probe_inputs(files, samples, framing, device), judge=networks.open(device))
        write_stimuli(folder, conflict_images(inputs, limits[1]), inputs.checks)

    entry = cache_folder() / key
    cache.fill(entry, {"title": f"conflicts from {files.tree.root}"}, make)
    return entry
