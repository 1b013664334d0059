"""Measure the shape bias of ImageNet classifiers by our method and on Geirhos's stimuli.

The script writes the table of reference models, and prints the rank correlation between the two
scores. Each model sees the images that an audit of it would make, resized to 224 px without
cropping.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd
from PIL import Image
from scipy.stats import spearmanr

from shapebias.commands.auditing import open_judge
from shapebias.common.hardware.devices import choose_device
from shapebias.data.io.trees import open_tree
from shapebias.data.sampling import spread_over_classes
from shapebias.data.transforms.framing import Framing
from shapebias.evaluation import audit, geirhos
from shapebias.evaluation.audit_images import audit_images
from shapebias.evaluation.probes.cues import conflicts
from shapebias.evaluation.probes.cues.judge import Judge
from shapebias.evaluation.probes.cues.verdict import verdict_of
from shapebias.evaluation.probes.probe import measures_of
from shapebias.evaluation.probes.stimuli import CONFLICT, Checks, Stimulus
from shapebias.models.given.classes import map_classes
from shapebias.models.given.sources import open_given
from shapebias.spec.config.given import Given
from shapebias.spec.config.sections import Model
from shapebias.spec.registry.judges import choose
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
    ),
}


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
        "--out", type=Path, default=Path("src/shapebias/report/tables/references.csv")
    )
    parser.add_argument(
        "--keep", action="store_true", help="reuse the scores on Geirhos's stimuli from --out"
    )
    arguments, device = parser.parse_args(), choose_device("auto")

    tree, stimuli = open_tree(arguments.photos), open_tree(arguments.stimuli)
    _, every, group_ids, *_ = audit_images(tree, None, None)
    photos = spread_over_classes(every, audit.SEED, arguments.images)
    alone = {photo.path for photo in spread_over_classes(photos, audit.SEED, arguments.alone)}
    framing = Framing(224, None, "bilinear")

    def probe_images(judge: Judge) -> tuple[list[tuple[Stimulus, Image.Image]], Checks]:
        """Return the shape-texture conflicts and single-cue images, with the checks on them."""
        material = audit.probe_inputs_from(tree, photos, group_ids, framing, judge)
        made = [
            (item, image)
            for item, image in conflicts.cue_images(material)
            if item.condition == CONFLICT or item.path in alone
        ]
        count = sum(item.condition == CONFLICT for item, _ in made)
        print(count, "conflicts;", material.checks)
        return made, material.checks

    rows, made_by = [], {}
    known = (
        pd.read_csv(arguments.out, index_col="model").geirhos.to_dict() if arguments.keep else {}
    )
    for part, name in ((part, name) for part, names in MODELS.items() for name in names):
        model = open_given(Given(model=name), device)
        model = replace(model, preprocessing=replace(model.preprocessing, framing=framing))
        classes = map_classes(model, list({photo.label for photo in every}), None, device)
        synthesis_networks = choose([model.architecture], Model(), Model())
        if synthesis_networks not in made_by:
            made_by[synthesis_networks] = probe_images(open_judge([model.architecture], device))
        made, checks = made_by[synthesis_networks]
        predictions, _ = audit.predict_all(model, classes, made, device)
        measures = measures_of(CUES, {0: predictions}, checks)
        ours = measures[CONFLICT, "shape_bias"].estimate().in_percent()
        if name not in known:
            trials = geirhos.find_trials(stimuli)
            known[name] = geirhos.measure(model.logits, stimuli, trials, device)["shape_bias"]
        row = {"model": name, "part": part, "geirhos": known[name]}
        row |= {"shape_bias": ours.pop("value"), **ours, "verdict": verdict_of(measures).name}
        rows.append(row)
        print(row, flush=True)
    table = pd.DataFrame(rows).sort_values("geirhos")
    table.to_csv(arguments.out, index=False, float_format="%.3f")  # fewer digits tie ranks
    for part, models in (("all", table), *table.groupby("part")):
        print(f"Spearman, {part}: {spearmanr(models.geirhos, models.shape_bias).statistic:.2f}")


if __name__ == "__main__":
    main()
