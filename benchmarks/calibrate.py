"""Measure the shape bias of ImageNet classifiers by our method and on Geirhos's stimuli.

The script writes the table of reference models, and prints the rank correlation between the two
scores. Each model sees the images that an audit of it would make, resized to 224 px without
cropping.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch
from scipy.stats import spearmanr

from shapebias.common.hardware.devices import choose_device
from shapebias.common.parallel import batched
from shapebias.data.io.opening import open_tree
from shapebias.data.io.trees import Tree
from shapebias.data.sampling import spread_over_classes
from shapebias.data.sets.reading import read_set
from shapebias.data.transforms.framing import Framing
from shapebias.data.transforms.tensors import stack, to_unit
from shapebias.evaluation import geirhos
from shapebias.evaluation.audit.conflict_cache import SynthesisNetworks, cached_conflicts
from shapebias.evaluation.audit.unseen import SEED, audit_table, probe_inputs
from shapebias.evaluation.predictions import predict_stimuli, stimulus_rows
from shapebias.evaluation.probes.cues.isolation import single_cue_images
from shapebias.evaluation.probes.cues.verdict import verdict_of
from shapebias.evaluation.probes.probe import measures_of
from shapebias.evaluation.probes.stimuli import CONFLICT, read_checks
from shapebias.models.given.classes import CATEGORIES, CLASSES
from shapebias.models.given.model import GivenModel
from shapebias.models.given.row import GivenClassifier
from shapebias.models.given.sources import open_given
from shapebias.spec.config.datasets import ImageKeys
from shapebias.spec.config.given import Given
from shapebias.spec.registry.probes import CUES

# The measure's constants and its way of counting hits were chosen on the "design" models alone.
MODELS = {
    "design": (
        "resnet18.a1_in1k",
        "resnet18.tv_in1k",
        "resnet34.tv_in1k",
        "resnet50.a1_in1k",
        "mobilenetv3_large_100.ra_in1k",
        "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
        "vit_small_patch16_224.augreg_in21k_ft_in1k",
        "vgg16.tv_in1k",
        "convnext_tiny.fb_in1k",
        "swin_tiny_patch4_window7_224.ms_in1k",
        "deit_tiny_patch16_224.fb_in1k",
        "deit_small_patch16_224.fb_in1k",
        "google/vit-base-patch16-224",
        "resnet50.tv_in1k",
        "densenet121.ra_in1k",
        "mobilenetv3_small_100.lamb_in1k",
        "efficientnet_b3.ra2_in1k",
        "deit_base_patch16_224.fb_in1k",
        "vit_base_patch16_224.augreg2_in21k_ft_in1k",
        "wide_resnet50_2.racm_in1k",
        "mobilenetv2_100.ra_in1k",
        "inception_v3.tv_in1k",
        "convnext_base.fb_in22k_ft_in1k",
        "resnet34.a1_in1k",
        "tf_efficientnetv2_s.in21k_ft_in1k",
        "efficientnet_b0.ra_in1k",
    ),
    "held out": (
        "resnext50_32x4d.a1h_in1k",
        "regnety_032.ra_in1k",
        "vit_large_patch16_224.augreg_in21k_ft_in1k",
        "vit_base_patch32_clip_224.openai",
        "vit_base_patch16_clip_224.openai",
    ),
}


def on_stimuli(model: GivenModel, stimuli: Tree, device: torch.device) -> float:
    """Return a model's shape bias on Geirhos's stimuli. CLIP is given the 16 categories' names."""
    logits_of = model.logits
    if model.for_classes:
        named = replace(model, network=model.for_classes(list(CATEGORIES)))
        category = torch.zeros(CLASSES, dtype=torch.long)
        for number, members in enumerate(CATEGORIES.values()):
            category[members] = number

        def logits_of(images: torch.Tensor) -> torch.Tensor:
            return named.logits(images)[:, category]

    return geirhos.measure(logits_of, stimuli, geirhos.find_trials(stimuli), device)["shape_bias"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with ImageNet classes as subfolders")
    parser.add_argument("stimuli", type=Path, help="Geirhos's cue-conflict stimuli")
    parser.add_argument(
        "--images",
        type=int,
        default=480,
        help="how many photos to make shape-texture conflicts from",
    )
    parser.add_argument(
        "--alone", type=int, default=45, help="how many of those photos to show with each cue alone"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("src/shapebias/report/figures/references.csv")
    )
    parser.add_argument(
        "--keep", action="store_true", help="reuse the scores on Geirhos's stimuli from --out"
    )
    parser.add_argument("--only", nargs="+", help="score these, and keep the other rows of --out")
    arguments, device = parser.parse_args(), choose_device("auto")

    files, stimuli = (
        read_set(open_tree(arguments.photos), ImageKeys()),
        open_tree(arguments.stimuli),
    )
    samples = audit_table(files, [None]).scored("base")
    classes, framing = sorted({s.label for s in samples}), Framing(224, None, "bilinear")
    few = spread_over_classes(samples, SEED, arguments.alone)
    alone = list(single_cue_images(probe_inputs(files, few, framing, device)))
    earlier = pd.read_csv(arguments.out, index_col="model")
    rows = {name: {"model": name, **row} for name, row in earlier.iterrows() if arguments.only}
    for part, name in ((part, name) for part, names in MODELS.items() for name in names):
        if name not in (arguments.only or [name]):
            continue
        model = open_given(Given(model=name), device)
        model = replace(model, preprocessing=replace(model.preprocessing, framing=framing))
        given, networks = (
            GivenClassifier(model, classes, None, device),
            SynthesisNetworks([model.architecture]),
        )
        entry = cached_conflicts(files, samples, framing, networks, (arguments.images,) * 2, device)
        predicted = predict_stimuli(given, classes, entry, device).to_dict("records")
        for batch in batched(alone, 8):
            items, shown = zip(*batch, strict=True)
            predicted += stimulus_rows(given, classes, items, to_unit(stack(shown), device))
        measures = measures_of(CUES, {0: pd.DataFrame(predicted)}, read_checks(entry))
        ours = measures[CONFLICT, "shape_bias"].estimate().in_percent()
        is_known = arguments.keep and name in earlier.index
        theirs = earlier.geirhos[name] if is_known else on_stimuli(model, stimuli, device)
        row = {"model": name, "part": part, "geirhos": theirs, "shape_bias": ours.pop("value")}
        rows[name] = row | ours | {"verdict": verdict_of(measures).name}
        print(rows[name], flush=True)
    table = pd.DataFrame(rows.values()).sort_values("geirhos")
    table.to_csv(arguments.out, index=False, float_format="%.3f")  # fewer digits tie ranks
    for part, models in (("all", table), *table.groupby("part")):
        print(f"Spearman, {part}: {spearmanr(models.geirhos, models.shape_bias).statistic:.2f}")


if __name__ == "__main__":
    main()
