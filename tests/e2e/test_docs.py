"""The manual's links, and its flags against the program's."""

import re
from urllib.parse import unquote, urlsplit

import pytest
from conftest import ROOT
from markdown_it import MarkdownIt
from test_help import help_pages

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors_of(page):
    """As GitHub makes them from headings."""
    blocks = blocks_of(page)
    headings = [blocks[i + 1] for i, block in enumerate(blocks) if block.type == "heading_open"]
    texts = ("".join(part.content for part in heading.children) for heading in headings)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


def links_of(page):
    """Each file that it links to, with the anchor. Other sites are left out."""
    parts = (part for block in blocks_of(page) for part in block.children or [])
    addresses = (part.attrs.get("href") or part.attrs.get("src") for part in parts)
    return [
        ((page.parent / unquote(link.path)).resolve() if link.path else page, link.fragment)
        for link in map(urlsplit, filter(None, addresses))
        if not link.scheme
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links_of(PAGES[0])} == set()


def test_every_guide_has_a_test_that_follows_it():
    followed = re.findall(r'follow\("(.+?)"', (ROOT / "tests/guides/test_guides.py").read_text())
    guides = [f"guides/{page.name}" for page in (ROOT / "docs/guides").iterdir()]
    assert sorted(followed) == sorted(["getting-started.md", *guides])


def test_the_manual_names_every_flag(run):
    named = set(re.findall(r"(?<![\w-])--?\w[\w-]*", " ".join(page.read_text() for page in PAGES)))
    entries = (
        entry
        for _, text in help_pages(run)
        for entry in re.findall(r"(?m)^  -.*(?:\n   .*)*", text)
    )
    missing = set()
    for entry in entries:
        spellings = re.findall(r"-[\w-]+", re.match(r"  (-[\w-]+,? ?)+", entry)[0])
        if not named & {*spellings, *re.findall(r"\((-\w+)\)", entry)}:
            missing.add(spellings[-1])
    assert missing == set()
