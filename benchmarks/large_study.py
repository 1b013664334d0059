"""Time a dry run of a study with 10,000 jobs, and `shapebias status` once they have finished."""

import contextlib
import json
import re
import tempfile
from pathlib import Path

import yaml
from measuring import SHAPEBIAS, measure

from shapebias.driver import launch
from shapebias.spec import records
from shapebias.spec.config.validation import validate
from shapebias.study.graph import Graph
from shapebias.study.inputs.identify import identify

CONFIG = {"grid": {"weight_decay": [number * 1e-5 for number in range(1, 36)]}}


def pretend_finished() -> int:
    """Write a record of realistic size for every run, and return the number of runs.

    `shapebias status` reads no other file of a run.
    """
    study = identify(validate(CONFIG))
    for number, run in enumerate(runs := Graph(study).all_runs):
        scores = {"val_top1": number % 97, "val_loss": 1, "classes": list(map(str, range(100)))}
        record = {"format": 1, "state": records.FINISHED, "spec": run.spec.model_dump(), **scores}
        run.folder.mkdir(parents=True)
        Path(run.output).write_text(json.dumps(record, indent=2))
    return len(runs)


def main(folder: Path) -> None:
    (folder / "study.yaml").write_text(yaml.safe_dump(CONFIG))
    dry_run = [*SHAPEBIAS, "run", "-n", "--profile", str(launch.WORKFLOW / "profiles/slurm")]
    papers = measure(
        [*dry_run, "--configfile", str(launch.WORKFLOW / "config/config.yaml")], folder
    )
    large = measure(dry_run, folder)
    with contextlib.chdir(folder):
        runs = pretend_finished()
    result = {
        "papers_dry_run_seconds": papers.seconds,
        "jobs": int(re.findall(r"^total +(\d+)", large.output, re.MULTILINE)[0]),
        "dry_run_seconds": large.seconds,
        "runs": runs,
        "status_seconds": measure([*SHAPEBIAS, "status"], folder).seconds,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
