"""Where a study keeps things, relative to its folder. Rules use these patterns as wildcards."""

from pathlib import Path

STATE = Path(".shapebias")
RESULTS = Path("results")
TABLES = RESULTS / "tables"
FIGURES = RESULTS / "figures"

CELL = "{dataset}/{model}/{regime}"
DATA_FILES = {
    "manifest": "results/data/{dataset}/manifest.csv",
    "rejected": "results/data/{dataset}/rejected.csv",
    "duplicates": "results/data/{dataset}/duplicates.csv",
    "facts": "results/data/{dataset}/datasheet.json",
    "page": "results/data/{dataset}/datasheet.html",
}
PREDICTIONS = f"results/predictions/{CELL}/seed{{seed}}.csv"

CACHED_RULES = (
    "download",
    "fetch_weights",
    "render",
    "pack",
    "style_bank",
    "stylize",
    "gather_shards",
)
_JOBS = {
    **dict.fromkeys(CACHED_RULES, "{key}"),
    "train": f"{CELL}/{{setting}}/seed{{seed}}",
    "train_pilot": f"{CELL}/{{setting}}/seed{{seed}}",
    "predict": f"{CELL}/{{key}}",
}
OUTPUTS = {
    **{rule: f"results/receipts/{rule}/{{key}}.json" for rule in CACHED_RULES},
    "train": f"results/runs/{_JOBS['train']}/run.json",
    "train_pilot": f"results/pilot/{_JOBS['train']}/run.json",
    "predict": f"results/selected/{_JOBS['predict']}/selection.json",
}
LOGS = {rule: f"logs/{rule}/{job}.log" for rule, job in _JOBS.items()}


def table_files(name: str) -> list[Path]:
    return [TABLES / f"{name}.{suffix}" for suffix in ("csv", "md", "tex")]


def figure_files(name: str) -> list[Path]:
    return [FIGURES / f"{name}.{suffix}" for suffix in ("png", "pdf")]
