"""Where a study keeps things, relative to its folder. Rules use these patterns as wildcards."""

from pathlib import Path

STATE = Path(".shapebias")
CHECKUP = STATE / "doctor.json"
RESULTS = Path("results")
TABLES = RESULTS / "tables"
FIGURES = RESULTS / "figures"
PAINTINGS = RESULTS / "paintings"

REPORT = RESULTS / "report.html"
OUT_OF_DATE = TABLES / "OUT_OF_DATE.txt"
# Tables that no regime or variant is named after.
FOR_PEOPLE = ("summary", "comparisons", "paper", "probes")
CSV_ONLY = ("runs", "search", "per_class", "confusion")
TABLE_NAMES = (*FOR_PEOPLE, *CSV_ONLY)

CELL = "{dataset}/{model}/{regime}"
DATA_FILES = {
    "manifest": "results/data/{dataset}/manifest.csv",
    "rejected": "results/data/{dataset}/rejected.csv",
    "duplicates": "results/data/{dataset}/duplicates.csv",
    "left_out": "results/data/{dataset}/left_out.csv",
    "facts": "results/data/{dataset}/datasheet.json",
    "page": "results/data/{dataset}/datasheet.html",
}
MANIFESTS = "results/data/{dataset}/manifests"  # each that the study has had, by number
PREDICTIONS = f"results/predictions/{CELL}/seed{{seed}}.csv"

# Stands for whatever a cell still needs, once its search has said what that is.
CELL_TARGET = f"results/receipts/cell/{CELL}/{{goal}}-{{key}}.done"


def table_files(name: str) -> list[Path]:
    suffixes = ["csv"] if name in CSV_ONLY else ["csv", "md", "tex"]
    return [TABLES / f"{name}.{suffix}" for suffix in suffixes]


def figure_files(name: str) -> list[Path]:
    return [FIGURES / f"{name}.{suffix}" for suffix in ("png", "pdf")]
