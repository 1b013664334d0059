"""Every link between the project's pages resolves, and so does every mention of a page in code."""

import re
from functools import cache
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt
from support import ROOT

FOLDERS = ("benchmarks", "config", "docs", "examples", "profiles", "src", "workflow")
CODE = (".py", ".smk", ".yaml", ".jinja", ".html", ".rst", ".def", ".md")
FILES = [
    *ROOT.glob("*.md"),
    ROOT / "Snakefile",
    *(path for name in FOLDERS for path in (ROOT / name).rglob("*") if path.suffix in CODE),
]
# Paths from the repository's root, as comments, messages and commands give them.
MENTION = re.compile(
    r"(?<![\w/.])((?:docs|config|examples|benchmarks)/[\w/]+\.(?:md|yaml\.jinja|yaml|py)(?:#[\w-]+)?)"
)


def tokens(path):
    return MarkdownIt().enable("table").parse(path.read_text())


@cache
def anchors(path):
    """Return the anchors that GitHub gives a page's headings."""
    found, parsed = set(), tokens(path)
    for at, token in enumerate(parsed):
        if token.type == "heading_open":
            title = "".join(part.content for part in parsed[at + 1].children)
            found.add(re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-"))
    return found


def links(path):
    parts = (part for token in tokens(path) for part in token.children or ())
    targets = (part.attrs.get("href") or part.attrs.get("src") for part in parts)
    return [unquote(target) for target in targets if target and "://" not in target]


def broken(path, root=ROOT):
    places = [(root, mention) for mention in MENTION.findall(path.read_text())]
    if path.suffix == ".md":
        places += [(path.parent, link) for link in links(path)]
    for folder, link in places:
        name, _, anchor = link.partition("#")
        target = folder / name if name else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_every_link_and_mention_resolves():
    assert len(FILES) > 100
    found = [f"{path.relative_to(ROOT)}: {link}" for path in FILES for link in broken(path)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[a](#a-key_1) [b](page.md#a-key_1) docs/page.md#a-key_1 `[c](code.md)`", []),
        ("[a\nb](#gone) ![c](gone.png)", ["#gone", "gone.png"]),
        ("| a |\n|---|\n| [b](page.md#gone) |", ["page.md#gone"]),
        ("See docs/page.md#gone.", ["docs/page.md#gone"]),
    ],
)
def test_a_broken_link_is_found(tmp_path, text, expected):
    page = tmp_path / "docs/page.md"
    page.parent.mkdir()
    page.write_text(f"# A `key_1`?\n\n{text}\n")
    assert list(broken(page, tmp_path)) == expected
