"""Installs the Python package outside the checkout, and follows its quickstart there.

scripts/check-package runs it. The git URL has the last commit, without later changes.
"""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from listings import ROOT, listing_with, listings

QUICKSTART = ROOT / "docs/quickstart-python.md"
# Every Linux that takes a manylinux wheel has these.
EVERYWHERE = r"(linux-vdso|ld-linux.*|lib(c|m|z|dl|rt|pthread|gcc_s|stdc\+\+))\.so"

# This replaces timeout(1). It signals the group at a line of progress, not at a guessed time.
TIMEOUT = """\
#!/usr/bin/env python3
import os, subprocess, sys
job = subprocess.Popen(sys.argv[3:], stdout=subprocess.PIPE, text=True, start_new_session=True)
for line in job.stdout:
    print(line, end="")
    if line.startswith("Epoch 5:"):
        os.killpg(job.pid, 15)
sys.exit(job.wait())
"""


class FreshEnvironment(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name in "examples", "scripts":
            (self.folder / name).symlink_to(ROOT / name)
        (self.folder / "bin").mkdir()
        (self.folder / "bin/python3").symlink_to(sys.executable)
        (self.folder / "bin/timeout").write_text(TIMEOUT)
        (self.folder / "bin/timeout").chmod(0o755)

    def shell(self, script):
        environment = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}
        environment["PATH"] = f"{self.folder}/bin:{os.environ['PATH']}"
        ended = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.assertEqual(ended.returncode, 0, ended.stdout)
        return ended.stdout

    def follow_quickstart(self, installing):
        steps = [one.text for one in listings("sh") if one.page == QUICKSTART]
        self.assertEqual(steps[0], listing_with("python3 -m venv .venv"))
        output = self.shell(installing + "".join(steps[1:]))
        shown = "".join(one.text for one in listings("") if one.page == QUICKSTART)
        for text in "status 143\n", "stopped by SIGTERM\n", "Resuming at update", "identical\n":
            self.assertIn(text, shown)
            self.assertIn(text, output)

    def test_the_wheel_brings_its_libraries_and_types_and_runs_on_two_ranks(self):
        self.follow_quickstart(listing_with("python3 -m venv .venv"))
        (package,) = self.folder.glob(".venv/lib/*/site-packages/fermata")
        self.assertTrue((package / "py.typed").exists() and (package / "_core.pyi").exists())
        for binary in package / "bin/fermata", *package.glob("_core.*.so"):
            for line in subprocess.check_output(["ldd", binary], text=True).splitlines():
                self.assertTrue(str(package.parent) in line or re.search(EVERYWHERE, line), line)
        torchrun = listing_with("torchrun --nproc-per-node 2")
        script = f". .venv/bin/activate\nPET_MASTER_PORT=29500 scripts/isolate {torchrun}"
        self.assertGreater(float(re.search(r"Best accuracy: (.*)", self.shell(script))[1]), 0.9)

    def test_a_git_url_installs(self):
        install = listing_with("pip install git+").replace("/path/to/fermata", str(ROOT))
        self.follow_quickstart(
            f"python3 -m venv .venv\n. .venv/bin/activate\n{install}pip install torch numpy\n"
        )


if __name__ == "__main__":
    unittest.main(verbosity=2)
