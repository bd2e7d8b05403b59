"""Finds the code blocks of the manual's pages, for the tests that compile or run them."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]


@dataclass
class Listing:
    page: Path
    language: str
    text: str

    def commands(self) -> list[str]:
        return self.text.replace("\\\n", "").splitlines()


def listings(*languages: str) -> list[Listing]:
    """Returns the listings in these languages, or all. Output and drawings have no language."""
    return [
        Listing(page, language, text)
        for page in PAGES
        for language, text in re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.S | re.M)
        if language in languages or not languages
    ]


def listing_with(words: str) -> str:
    """Returns the only listing that has these words."""
    (text,) = (listing.text for listing in listings() if words in listing.text)
    return text
