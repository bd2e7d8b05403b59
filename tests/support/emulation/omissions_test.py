"""Takes each barrier and wait for a copy out of the kernels in turn, and expects a test to fail.

Barriers within one warp stay, because in the emulation every warp-wide instruction acts as one.
Its argument is the program emulated_tests.
"""

import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

KERNELS = Path(__file__).resolve().parents[3] / "kernels/cuda"
TESTS = sys.argv.pop(1)
SYNCHRONISATION = re.compile(r"^\s*(__syncthreads|awaitCopies)\(\);")

# The tests that run each file's kernels.
FILTERS = {
    "attention.cu": "Attention.*-*Bfloat16",
    "cross_entropy.cu": "RowOperations.CrossEntropy*Bfloat16",
    "eight.cuh": "NormOperations.And*Bfloat16",
    "flash_attention.cu": "Attention.*Bfloat16",
    "flash_attention_backward.cu": "Attention.*Bfloat16",
    "reduce.cuh": "SearchOperations.Words*",
    "search.cu": "SearchOperations.EachHypothesis*",
    "sums.cu": "Operations.Totals*:RowOperations.RowsAre*",
    "tiles.cuh": "Attention.*-*Bfloat16",
}


def passes(file, line):
    command = [TESTS, f"--gtest_filter={FILTERS[file]}", "--gtest_fail_fast"]
    environment = {**os.environ, "FERMATA_EMULATE_OMIT": f"{file}:{line}"}
    environment.pop("FERMATA_THOROUGH", None)
    return subprocess.run(command, env=environment, capture_output=True).returncode == 0


class Omissions(unittest.TestCase):
    def test_the_tests_pass_with_nothing_taken_out(self):
        for file in {tests: file for file, tests in FILTERS.items()}.values():
            self.assertTrue(passes(file, 0), file)

    def test_each_is_noticed(self):
        places = [
            (file.name, number)
            for file in sorted(KERNELS.glob("*.cu*"))
            for number, line in enumerate(file.read_text().splitlines(), 1)
            if SYNCHRONISATION.match(line)
        ]
        self.assertEqual({file for file, _ in places}, {*FILTERS})
        self.assertEqual([place for place in places if passes(*place)], [])
        print(f"All {len(places)} were noticed")


if __name__ == "__main__":
    unittest.main()
