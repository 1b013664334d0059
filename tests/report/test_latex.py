"""The LaTeX tables compile, whatever characters their names contain."""

import re
import shutil
import subprocess

import pytest
from stored import store
from support import make_photos

from shapebias.report.tables.formats import Table
from shapebias.report.tables.latex import latex_table

pytestmark = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def test_every_table_and_the_methods_fit_a_plain_article_at_8_pt(study, tmp_path):
    counts = {"a_long_name_of_a_test_set": 2, "W" * 30: 3}
    sets = {name: str(make_photos(tmp_path / name, count=n)) for name, n in counts.items()}
    study.change(datasets={"pets": {"extra_tests": sets}}, grid={"seeds": [0, 1]})
    scores = dict.fromkeys(("base", "stylized", *sets), 60)
    tables = store(study, {"base": scores | {"base": 90}, "dann": scores}) / "tables"
    names = ["[a]", "*b", r"\input{x} $&#%_^~", "café 猫", "<|>\n\nx", "long " * 20]
    odd = Table(" ".join(names), ["Name", "N"], [[n, "1"] for n in names * 12], names, 1, names)
    (tables / "odd_one.tex").write_text(latex_table(odd, "odd_one"))
    files = sorted(tables.glob("*.tex"))
    body = "".join(
        rf"\input{{{file.name}}} Table \ref{{tab:{file.stem}}}\clearpage " for file in files
    )
    start = r"\documentclass{article}\begin{document}\input{../methods}"
    (tables / "paper_.tex").write_text(start + body + r"\end{document}")
    for _ in range(2):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper_.tex"]
        result = subprocess.run(
            command, cwd=tables, capture_output=True, text=True, errors="replace"
        )
        assert result.returncode == 0, result.stdout
    assert not re.findall("undefined|Overfull.*|Float too large", result.stdout)
    sizes = re.findall(r"cm[a-z]+(\d+)\.pfb", result.stdout.replace("\n", ""))
    assert min(map(int, sizes)) == 8
    assert not any("resizebox" in file.read_text() for file in files)
    text = subprocess.check_output(["pdftotext", "paper_.pdf", "-"], cwd=tables, text=True)
    for words in ("Stylized", "90.00", "[U+732B]", "[a]", "continued.", "Wilson"):
        assert words in text
