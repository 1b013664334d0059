"""Where a study stores its files, relative to its folder. Snakemake fills in the braces."""

from pathlib import Path

from shapebias.spec.registry import tables

STATE = Path(".shapebias")
IMAGE_TABLES = STATE / "images"
CHECKUP = STATE / "doctor.json"
RESULTS = Path("results")
TABLES = RESULTS / "tables"
FIGURES = RESULTS / "figures"
PAINTINGS = RESULTS / "paintings"

REPORT = RESULTS / "report.html"
METHODS = (RESULTS / "methods.md", RESULTS / "methods.tex")
OUT_OF_DATE = TABLES / "OUT_OF_DATE.txt"

CELL = "{dataset}/{model}/{regime}"
DATA_FILES = {
    "images": "results/data/{dataset}/images.csv",
    "manifest": "results/data/{dataset}/manifest.csv",
    "rejected": "results/data/{dataset}/rejected.csv",
    "duplicates": "results/data/{dataset}/duplicates.csv",
    "left_out": "results/data/{dataset}/left_out.csv",
    "shortcuts": "results/data/{dataset}/shortcuts.csv",
    "facts": "results/data/{dataset}/datasheet.json",
    "page": "results/data/{dataset}/datasheet.html",
}
# This folder keeps a numbered copy of every manifest that the study has had.
MANIFESTS = "results/data/{dataset}/manifests"
PREDICTIONS = f"results/predictions/{CELL}/seed{{seed}}.csv"

# This stands for a cell's remaining jobs, which are known only once its search has ended.
CELL_TARGET = f"results/receipts/cell/{CELL}/{{goal}}-{{key}}.done"


def table_files(name: str) -> list[Path]:
    kind = tables.TABLES.get(name)  # Each row of the study has a table of its own too.
    suffixes = ["csv", "md", "tex"] if not kind or kind.caption or kind.layout else ["csv"]
    return [TABLES / f"{name}.{suffix}" for suffix in suffixes]


def figure_files(name: str) -> list[Path]:
    return [FIGURES / f"{name}.{suffix}" for suffix in ("png", "pdf")]
