"""Where a study keeps things, relative to its folder. Rules use these patterns as wildcards."""

from pathlib import Path

STATE = Path(".shapebias")
RESULTS = Path("results")
TABLES = RESULTS / "tables"
FIGURES = RESULTS / "figures"

CELL = "{dataset}/{model}/{regime}"
MANIFEST = "results/data/{dataset}/manifest.csv"
REJECTED = "results/data/{dataset}/rejected.csv"
PREDICTIONS = f"results/predictions/{CELL}/seed{{seed}}.csv"
# Of a cheap product: which study it was last made for. A new digest makes Snakemake redo it.
STAMP = "results/receipts/{product}/{digest}.json"

CACHED_RULES = ("download", "fetch_weights", "render", "pack", "style_bank", "stylize", "stylized")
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
