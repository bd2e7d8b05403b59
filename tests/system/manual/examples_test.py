"""Preempts an example with real signals. Usage: examples_test.py PROGRAM [unittest's arguments]

Each example takes a folder and a number of updates, logs every 100th and saves every 1,000th.
"""

import random
import re
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

ENDLESS = 10**15  # So that no signal can come too late.


def updates_in(output):
    """Leaves out a last line that a kill has cut short."""
    return re.findall(r"^Update .*(?=\n)", output, re.MULTILINE)


def number_of(line):
    return int(re.match(r"Update (\d+)", line)[1])


def saved_files(folder):
    """Torch keys an optimizer's state by addresses. It shows in the weights that follow from it."""
    newest = max(folder.glob("0???????"))
    unlike = {"manifest.yml", "optimizer.pt"}
    return {file.name: file.read_bytes() for file in newest.iterdir() if file.name not in unlike}


class Example(unittest.TestCase):
    program = None

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)
        self.random = random.Random(1)

    def start(self, folder, updates):
        command = [self.program, self.scratch / folder, str(updates)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.addCleanup(process.wait)
        self.addCleanup(process.stdout.close)
        self.addCleanup(process.kill)
        return process

    def finish(self, folder, updates):
        process = self.start(folder, updates)
        lines = updates_in(process.stdout.read())
        self.assertEqual(process.wait(), 0)
        return lines

    def preempt(self, number, status):
        """Sends a signal at a random moment of training, and returns the lines that were logged."""
        process = self.start("preempted", ENDLESS)
        output = "".join(process.stdout.readline() for _ in range(self.random.randint(1, 8)))
        time.sleep(self.random.random() / 200)
        process.send_signal(number)
        output += process.stdout.read()
        self.assertEqual(process.wait(), status)
        return updates_in(output)

    def assert_same_end(self, lines):
        """Returns the lines of both runs."""
        last = max(map(number_of, lines)) + 333
        lines += self.finish("preempted", last)
        expected = self.finish("undisturbed", last)
        ours, theirs = (saved_files(self.scratch / name) for name in ("preempted", "undisturbed"))
        self.assertTrue(ours)
        self.assertEqual(ours, theirs)
        return lines, expected

    def test_after_sigterms_it_has_the_bits_and_the_log_of_an_undisturbed_run(self):
        lines = [line for _ in range(8) for line in self.preempt(signal.SIGTERM, 143)]
        self.assertEqual(*self.assert_same_end(lines))

    def test_after_kills_too_it_has_the_same_bits(self):
        lines = []
        for _ in range(4):
            lines += self.preempt(signal.SIGKILL, -signal.SIGKILL)
            lines += self.preempt(signal.SIGTERM, 143)
        lines, expected = self.assert_same_end(lines)
        self.assertEqual(set(lines) & set(expected), set(expected))

    def test_a_finished_run_writes_nothing(self):
        self.finish("run", 2150)
        before = sorted(self.scratch.rglob("*"))
        self.assertEqual(self.finish("run", 2150), [])
        self.assertEqual(sorted(self.scratch.rglob("*")), before)
        self.assertEqual(len(list(self.scratch.glob("run/0*"))), 2)

    def test_a_save_that_fails_gives_74_and_the_last_checkpoint_stands(self):
        self.finish("run", 100)
        before = saved_files(self.scratch / "run")
        limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "sh", self.program]
        result = subprocess.run([*limited, self.scratch / "run", "200"], capture_output=True)
        self.assertEqual(result.returncode, 74, result.stderr)
        self.assertIn(b"File too large", result.stderr)
        self.assertEqual(saved_files(self.scratch / "run"), before)


if __name__ == "__main__":
    Example.program = sys.argv.pop(1)
    unittest.main()
