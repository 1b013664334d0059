"""Time twelve short training runs on SLURM, as separate jobs and in one shared job.

The script also checks that both ways give the same weights. Run it on a machine where `sbatch`
works, with a profile that fits your cluster.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from shapebias.common.hashing import file_digest

RUNS = 12


def run(folder: Path, *arguments: str) -> float:
    """Call `shapebias run` in a folder, and return how many seconds it took."""
    started = time.monotonic()
    command = [sys.executable, "-m", "shapebias", "run", *arguments]
    subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", type=Path, default=Path("profiles/slurm"))
    parser.add_argument(
        "--device", default="auto", help="use cpu if the cluster's GPUs are simulated"
    )
    arguments, for_snakemake = parser.parse_known_args()
    seconds, trained, weights = {}, {}, {}
    # The compute nodes must be able to read the folder, so it cannot be in /tmp.
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as scratch:
        for per_job in (1, RUNS):
            study = {
                "cache": str(Path(scratch, "cache")),
                "datasets": {"dice": {"render": 12}},
                "styles": {"test": False},
                "grid": {
                    "datasets": ["dice"],
                    "models": ["squeezenet1_1"],
                    "regimes": ["base"],
                    "weight_decay": [1e-3, 1e-4],
                },
                "search": {"rounds": 0},
                "speed": {"runs_per_job": per_job},
                "train": {
                    **{"image_size": 48, "batch_size": 16, "max_epochs": 4},
                    **{"pretrained": False, "device": arguments.device},
                },
            }
            (folder := Path(scratch, str(per_job))).mkdir()
            (folder / "study.yaml").write_text(yaml.safe_dump(study))
            run(folder, "splits", "--cores=2")
            profile = f"--profile={arguments.profile.absolute()}"
            started = time.time()
            seconds[per_job] = run(folder, "runs", profile, *for_snakemake)
            models = sorted(folder.glob("results/runs/**/model.safetensors"))
            trained[per_job] = max(model.stat().st_mtime for model in models) - started
            weights[per_job] = list(map(file_digest, models))
    result = {
        # Snakemake exits some time after the last run, as it polls the queue less and less often.
        **{
            until: {
                "alone": round(t[1]),
                "shared": round(t[RUNS]),
                "ratio": round(t[1] / t[RUNS], 2),
            }
            for until, t in (("seconds_to_last_model", trained), ("seconds_to_exit", seconds))
        },
        "same_weights": weights[1] == weights[RUNS] and len(weights[1]) == RUNS,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
