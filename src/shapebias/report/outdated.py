"""This module marks a study's report and tables as out of date after the study has changed."""

from shapebias.common.files import write_bytes, write_text
from shapebias.spec import paths

NOTICE = (
    "Out of date: the study was started again after these results were written, and has not "
    'finished. Run "shapebias status" to see why.'
)
BANNER = f'<body><p style="background:#b00020;color:#fff;padding:1rem">{NOTICE}</p>'.encode()


def mark_as_outdated() -> None:
    """Put an "out of date" banner on the report, and a file with that warning beside the tables.

    The marker files that tell Snakemake that the tables are done are deleted. So the next run
    writes the tables and the report again, which removes both warnings.
    """
    for stamp in paths.RESULTS.glob("receipts/tables/*/*.stamp"):
        stamp.unlink()
    if paths.REPORT.exists() and BANNER not in (page := paths.REPORT.read_bytes()):
        write_bytes(paths.REPORT, page.replace(b"<body>", BANNER, 1))
    if any(paths.TABLES.glob("*.csv")):
        write_text(paths.OUT_OF_DATE, f"{NOTICE}\n")
