"""Where a study keeps things, relative to its folder. Rules use these patterns as wildcards."""

from pathlib import Path

STATE = Path(".shapebias")
RESULTS = Path("results")
TABLES = RESULTS / "tables"
FIGURES = RESULTS / "figures"

REPORT = RESULTS / "report.html"
# Tables that no regime or variant is named after.
FOR_PEOPLE = ("summary", "comparisons", "paper", "probes")
CSV_ONLY = ("runs", "search", "per_class", "confusion")
TABLE_NAMES = (*FOR_PEOPLE, *CSV_ONLY)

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
    "probe_images",
)
_JOBS = {
    **dict.fromkeys(CACHED_RULES, "{key}"),
    "train": f"{CELL}/{{setting}}/seed{{seed}}",
    "train_pilot": f"{CELL}/{{setting}}/seed{{seed}}",
    **dict.fromkeys(("decide", "predict", "probe"), f"{CELL}/{{key}}"),
}
OUTPUTS = {
    **{rule: f"results/receipts/{rule}/{{key}}.json" for rule in CACHED_RULES},
    "train": f"results/runs/{_JOBS['train']}/run.json",
    "train_pilot": f"results/pilot/{_JOBS['train']}/run.json",
    "decide": f"results/search/{_JOBS['decide']}/decision.json",
    "probe": f"results/probes/{_JOBS['probe']}/probes.json",
    "predict": f"results/selected/{_JOBS['predict']}/selection.json",
}
# Stands for whatever a cell still needs, once its search has said what that is.
CELL_GOAL = f"results/receipts/cell/{CELL}/{{goal}}-{{key}}.done"
LOGS = {rule: f"logs/{rule}/{job}.log" for rule, job in _JOBS.items()}


def table_files(name: str) -> list[Path]:
    suffixes = ["csv"] if name in CSV_ONLY else ["csv", "md", "tex"]
    return [TABLES / f"{name}.{suffix}" for suffix in suffixes]


def figure_files(name: str) -> list[Path]:
    return [FIGURES / f"{name}.{suffix}" for suffix in ("png", "pdf")]
