"""The warning on the report and tables of a study that has changed."""

from shapebias.common.files import write_bytes, write_text
from shapebias.spec import paths

NOTICE = (
    "Out of date: the study was started again after these results were written, and has not "
    'finished. Run "shapebias status" to see why.'
)
BANNER = f'<body><p style="background:#b00020;color:#fff;padding:1rem">{NOTICE}</p>'.encode()


def mark_as_outdated() -> None:
    """Add the warning, and delete the tables' stamp so that the next run writes them again."""
    for stamp in paths.RESULTS.glob("receipts/tables/*/*.stamp"):
        stamp.unlink()
    page = paths.REPORT.read_bytes() if paths.REPORT.exists() else b""
    if page and BANNER not in page:
        write_bytes(paths.REPORT, page.replace(b"<body>", BANNER, 1))
    if any(paths.TABLES.glob("*.csv")):
        write_text(paths.OUT_OF_DATE, f"{NOTICE}\n")
