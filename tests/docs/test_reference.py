"""The generated reference is current, and lists every key."""

import inspect
import runpy

import pytest
from support import ROOT

GENERATOR = runpy.run_path(str(ROOT / "docs/generate.py"))
PAGES = sorted((ROOT / "docs/reference").glob("*.md"))


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_page_of_the_reference_is_current(path):
    page = path.read_text()
    assert page == GENERATOR["renewed"](page), "Renew the reference: python docs/generate.py"


def test_every_key_has_a_row_or_a_heading_in_the_reference():
    page = (ROOT / "docs/reference/keys.md").read_text()
    headings = "\n".join(line for line in page.splitlines() if line.startswith("#"))
    missing = []
    for title, section in GENERATOR["sections"]().items():
        described = GENERATOR["descriptions"](section)
        for name in inspect.get_annotations(section):
            field = section.model_fields[name]
            if name in described:
                is_there = f"| `{field.alias or name}` |" in page and described[name] in page
            else:
                is_there = f"`{name}`" in headings
            if not is_there:
                missing.append(f"{title}.{name}")
    assert missing == [], "Give each a docstring, and then run: python docs/generate.py"
