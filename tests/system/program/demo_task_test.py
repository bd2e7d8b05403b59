"""Learns the demo's task in bfloat16, and translates. Its argument is the program to train with.

The model has one layer a side and makes 300 small updates, unless FERMATA_THOROUGH is set.
"""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = Path(sys.argv.pop(1)).resolve()
THOROUGH = "FERMATA_THOROUGH" in os.environ
SENTENCES = 50


class DemoTask(unittest.TestCase):
    def run_in_bfloat16(self, options, text=""):
        command = [PROGRAM, *options, "--devices", "0", "--fp16"]
        run = subprocess.run(command, cwd=self.folder, input=text, capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stderr)
        self.assertIn("activations and products are bfloat16", run.stderr)
        return run

    def test_it_is_learnt(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        subprocess.check_call([sys.executable, ROOT / "scripts/make_numbers.py", self.folder])
        options = "-t train.en train.de -v vocab.txt vocab.txt --transformer-heads 2"
        if not THOROUGH:
            options += " --enc-depth 1 --dec-depth 1 --mini-batch 32 --after 300u"
        log = self.run_in_bfloat16(["-c", ROOT / "configs/demo.yml", *options.split()]).stderr
        cost = float(re.findall(r"Cost ([\d.]+)", log)[-1])

        sources, targets = (
            (self.folder / f"train.{side}").read_text().splitlines(True)[:SENTENCES]
            for side in ("en", "de")
        )
        decode = "decode -c model.npz.decoder.yml --beam-size 2".split()
        translations = self.run_in_bfloat16(decode, "".join(sources)).stdout.splitlines(True)
        right = sum(ours == true for ours, true in zip(translations, targets, strict=True))
        print(f"The last cost is {cost:.3f}, and {right} of {SENTENCES} translations are right")
        self.assertLess(cost, 0.05 if THOROUGH else 0.4)
        self.assertGreaterEqual(right, (0.96 if THOROUGH else 0.8) * SENTENCES)


if __name__ == "__main__":
    unittest.main()
