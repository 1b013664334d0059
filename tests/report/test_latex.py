"""This test checks that the LaTeX tables compile, whatever characters their names contain."""

import shutil
import subprocess

import pytest
from stored import store

from shapebias.report.tables.formats import Table

pytestmark = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def test_every_table_compiles_with_a_caption_and_a_label(study):
    rows = {"base": {"base": 90, "stylized": 60}, "dann": {"base": 88, "stylized": 80}}
    tables = store(study.change(grid={"seeds": [0, 1]}), rows) / "tables"
    names = ["[a]", "*b", r"\input{x} $&#%_^~", "café 猫", "<|>\n\nx"]
    odd = Table(" ".join(names), ["Name", "N"], [[n, "1"] for n in names * 8], [], 1, names)
    (tables / "odd_one.tex").write_text(odd.latex("odd_one"))
    files = sorted(tables.glob("*.tex"))
    body = "".join(
        rf"\input{{{file.name}}} Table \ref{{tab:{file.stem}}}\clearpage " for file in files
    )
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tables / "paper_.tex").write_text(start + body + r"\end{document}")
    for _ in range(2):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper_.tex"]
        result = subprocess.run(
            command, cwd=tables, capture_output=True, text=True, errors="replace"
        )
        assert result.returncode == 0, result.stdout
    assert "undefined" not in result.stdout
    text = subprocess.check_output(
        ["pdftotext", "-layout", "paper_.pdf", "-"], cwd=tables, text=True
    )
    for words in ("Stylized images", "90.00", "[U+732B]", "[a]", "Continued."):
        assert words in text
