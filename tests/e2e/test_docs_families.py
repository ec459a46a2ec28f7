"""The manual's tables of families, against the program's registries."""

import re

import pytest
from conftest import ROOT


def registered(header):
    """Each family's names in config.json and in a GGUF."""
    text = (ROOT / "src" / header).read_text()
    return re.findall(r'Family(?: \w+)?\{\s*"([^"]+)",\s*"([^"]+)"', text)


def rows_of(page, heading="Families"):
    """Those of the first table under the heading."""
    section = (ROOT / "docs" / page).read_text().partition(f"\n## {heading}\n")[2]
    return re.search(r"(?m)^\|-.*\n((?:\|.*\n)+)", section)[1].splitlines()


def names_in(*rows):
    return {name for row in rows for name in re.findall(r"`([^`]+)`", row)}


@pytest.mark.parametrize(
    ("page", "header"), [("models.md", "models/families.h"), ("vision.md", "vision/families.h")]
)
def test_a_page_lists_exactly_the_registered_families(page, header):
    families, rows = registered(header), rows_of(page)
    assert names_in(*rows) == {name for family in families for name in family}
    apart = [family for family in families if not any({*family} <= names_in(row) for row in rows)]
    assert apart == []


def test_the_page_on_embeddings_lists_the_families_that_link_to_it():
    """models.md has their registered names, in the same order."""
    linking = re.findall(r"\[(.*)\]\(embeddings\.md", "\n".join(rows_of("models.md")))
    for names, row in zip(linking, rows_of("embeddings.md", "Models"), strict=True):
        assert set(names.split(", ")) <= set(re.findall(r"[\w-]+", row.split("|")[1]))
