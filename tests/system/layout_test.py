"""Holds the source tree to the layout and the naming rules in docs/design.md."""

import re
import unittest
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# The first column of the table under "Layout". A folder may include only those above it.
LAYOUT = (ROOT / "docs/design.md").read_text().partition("\n## Layout\n")[2]
LAYERS = re.findall(r"^\| `((?:include|src|kernels)/\S*)` \|", LAYOUT, re.MULTILINE)


def sources(*folders):
    files = (file for folder in folders for file in (ROOT / folder).rglob("*.[ch][pu]*"))
    return {str(file.relative_to(ROOT)): file.read_text() for file in files}


def layer_of(name):
    (layer,) = (number for number, folder in enumerate(LAYERS) if name.startswith(folder))
    return layer


def includes_from_below(name, text):
    included = re.findall(r'^#include "(.*)"', text, re.MULTILINE)
    paths = [f"{root}{path}" for path in included for root in ("", "src/", "include/")]
    return [path for path in paths if (ROOT / path).exists() and layer_of(path) > layer_of(name)]


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


class Layout(unittest.TestCase):
    product = sources("include", "src", "kernels")

    def test_no_folder_includes_one_that_comes_after_it(self):
        for name, text in self.product.items():
            self.assertEqual(includes_from_below(name, text), [], name)
        wrong = '#include "cli/logger.hpp"'
        self.assertEqual(includes_from_below("src/stop/new.cpp", wrong), ["src/cli/logger.hpp"])

    def test_each_header_has_a_name_of_its_own_and_opens_with_a_sentence(self):
        everything = self.product | sources("tests")
        headers = {name: text for name, text in everything.items() if "#pragma once" in text}
        self.assertEqual(repeated(Path(name).stem for name in headers), [])
        opening = re.compile(r"// [A-Z`].*(\n//.*)*\.\n")
        self.assertEqual([name for name, text in headers.items() if not opening.match(text)], [])

    def test_no_two_constants_share_a_name(self):
        definition = r"^(?!\s*(?:extern|//)).*\bconst(?:expr)?\b[^=(\n]* (k[A-Z]\w*)(?: =|[\[{(])"
        text = "".join(self.product.values())
        self.assertEqual(repeated(re.findall(definition, text, re.MULTILINE)), [])


if __name__ == "__main__":
    unittest.main()
