"""Checks that a bfloat16 step of base is within its budget. Its argument is the program dry_run."""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from gpu_cases import MODELS, options_for, write_corpus
from runs import CONFIGS

DRY_RUN = sys.argv.pop(1)

# These are the counts of a stand-alone step with the same kernels, which has no delay, stop or
# saved layout.
BUDGET = {
    "Products": 209,
    "Other launches": 142,
    "Traffic outside products": 23.4,
    "Memory for the largest batch": 6.7,
}


class DryRun(unittest.TestCase):
    def test_base_at_25000_words_is_within_a_tenth_of_its_budget(self):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_corpus(folder, MODELS["base"])
            command = [DRY_RUN, "-c", CONFIGS / "base.yml", "-m", folder / "model.npz"]
            command += options_for(folder, MODELS["base"], 25_000)
            output = subprocess.check_output(command, text=True, stderr=subprocess.STDOUT)
        print(output)
        self.assertIn("activations and products are bfloat16", output)
        self.assertRegex(output, r"steps of 2[45]\d\d\d target words")
        for name, budget in BUDGET.items():
            found = float(re.search(rf"^{name}: ([\d.]+)", output, re.MULTILINE)[1])
            self.assertLessEqual(found, 1.1 * budget, name)
            self.assertGreater(found, 0.8 * budget, f"{name} can't have been counted in full")


if __name__ == "__main__":
    unittest.main()
