"""Puts figures into the manual."""

from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
END = "\n<!-- end -->"


def put_section(page: Path, part: str, text: str) -> None:
    """Replaces what lies between the part's two marks."""
    start = f"<!-- scripts/bench --only {part} -->\n"
    before, found, rest = page.read_text().partition(start)
    _, ended, after = rest.partition(END)
    if not (found and ended):
        raise RuntimeError(f"{page} has no place for the part '{part}'")
    page.write_text(f"{before}{start}{text}\n{END}{after}")
