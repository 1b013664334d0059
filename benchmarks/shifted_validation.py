"""Whether plain or shifted validation photos rank regimes as their extra test sets do.

It takes finished studies of one dataset with `extra_tests`, and each row's first run.
"""

import argparse
from pathlib import Path

import pandas as pd
import torch
from scipy.stats import spearmanr

import shapebias
from shapebias.data.io.trees import open_tree
from shapebias.data.transforms.tensors import stack, to_unit
from shapebias.models.trained import framing_of
from shapebias.spec import paths, records
from shapebias.spec.specs import RunSpec
from shapebias.training.regimes.view_mix import apply_mix
from shapebias.training.regimes.views.shifts import EVEN_MIX


@torch.no_grad()
def validate(run: Path, photos: Path, manifest: pd.DataFrame) -> dict[str, float]:
    model, record = shapebias.load(run), records.read_record(run / records.RUN)
    framing = framing_of(RunSpec(**record["spec"]))
    labels = manifest[manifest.split == "val"].set_index("path").label
    pictures = {name: framing(read()) for name, read in open_tree(photos).read(labels.index)}
    plain = to_unit(stack(pictures.values()), torch.device("cpu"))
    truth = torch.tensor([model.classes.index(labels[name]) for name in pictures])
    torch.manual_seed(0)
    shifted = apply_mix(EVEN_MIX, plain)

    def top1(images: torch.Tensor) -> float:
        answers = torch.cat([model(batch).argmax(1) for batch in images.split(32)])
        return 100 * (answers == truth).float().mean().item()

    return {"plain": top1(plain), "shifted": top1(shifted)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="the dataset's folder")
    parser.add_argument("studies", type=Path, nargs="+", help="folders that hold `results`")
    parser.add_argument("--tests", nargs="+", default=["paintings", "cartoons", "sketches"])
    arguments, rows = parser.parse_args(), {}
    for study in arguments.studies:
        for _, row in pd.read_csv(study / "results/tables/summary.csv").iterrows():
            manifest = study / paths.DATA_FILES["manifest"].format(dataset=row.dataset)
            scores = validate(study / row.run, arguments.photos, pd.read_csv(manifest, dtype=str))
            tests = row[[f"{name}_accuracy" for name in arguments.tests]].mean()
            rows[row.regime] = scores | {"tests": tests}
    table = pd.DataFrame(rows).T
    print(table.round(1))
    for kind in ("plain", "shifted"):
        agreement = spearmanr(table[kind], table.tests).statistic
        print(f"{kind}: picks {table[kind].idxmax()}, Spearman {agreement:.2f}")


if __name__ == "__main__":
    main()
