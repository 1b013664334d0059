"""Test whether validation images, unchanged or distorted, rank regimes as extra test sets do.

The script reads finished studies of one dataset with `extra_tests`, and scores each regime's best
run with the first seed.
"""

import argparse
from pathlib import Path

import pandas as pd
import torch
from scipy.stats import spearmanr

import shapebias
from shapebias.data.io.opening import open_tree
from shapebias.data.transforms.tensors import stack, to_unit
from shapebias.models.trained import framing_of
from shapebias.spec import paths, records
from shapebias.spec.specs import RunSpec
from shapebias.training.regimes.view_mix import apply_mix
from shapebias.training.regimes.views.shifts import EVEN_MIX


@torch.no_grad()
def validate(run: Path, data: Path, manifest: pd.DataFrame) -> dict[str, float]:
    """Return a run's top-1 accuracy on its validation images, unchanged and distorted."""
    model, record = shapebias.load(run), records.read_record(run / records.RUN)
    framing = framing_of(RunSpec(**record["spec"]))
    labels = manifest[manifest.split == "val"].set_index("path").label
    framed = {name: framing(read()) for name, read in open_tree(data).read(labels.index)}
    plain = to_unit(stack(framed.values()), torch.device("cpu"))
    truth = torch.tensor([model.classes.index(labels[name]) for name in framed])
    torch.manual_seed(0)
    shifted = apply_mix(EVEN_MIX, plain)

    def top1(images: torch.Tensor) -> float:
        predictions = torch.cat([model(batch).argmax(1) for batch in images.split(32)])
        return 100 * (predictions == truth).float().mean().item()

    return {"plain": top1(plain), "shifted": top1(shifted)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the dataset's folder")
    parser.add_argument("studies", type=Path, nargs="+", help="the folders of the studies")
    parser.add_argument("--tests", nargs="+", default=["paintings", "cartoons", "sketches"])
    arguments, rows = parser.parse_args(), {}
    for study in arguments.studies:
        for _, row in pd.read_csv(study / "results/tables/summary.csv").iterrows():
            manifest = study / paths.DATA_FILES["manifest"].format(dataset=row.dataset)
            scores = validate(study / row.run, arguments.data, pd.read_csv(manifest, dtype=str))
            tests = row[[f"{name}_accuracy" for name in arguments.tests]].mean()
            rows[row.regime] = scores | {"tests": tests}
    table = pd.DataFrame(rows).T
    print(table.round(1))
    for kind in ("plain", "shifted"):
        agreement = spearmanr(table[kind], table.tests).statistic
        print(f"{kind}: picks {table[kind].idxmax()}, Spearman {agreement:.2f}")


if __name__ == "__main__":
    main()
