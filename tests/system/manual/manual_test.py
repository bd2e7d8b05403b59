"""Checks the README and the docs against the product. Its argument is the build folder."""

import gzip
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from listings import PAGES, ROOT, listing_with, listings

BUILD = Path(sys.argv.pop(1)).resolve()

# These listings need more than a build. An entry maps words of a listing to the test that runs it.
RUN_ELSEWHERE = {
    "configs/slurm.sbatch": "tests/system/clusters/job_files_test.py",
    "configs/slurm-python.sbatch": "tests/system/clusters/job_files_test.py",
    "python3 -m venv .venv": "tests/system/package/wheel_test.py",
    "pip install git+": "tests/system/package/wheel_test.py",
    "torchrun --nproc-per-node 2": "tests/system/package/wheel_test.py",
    "opustrainer-train ": "tests/system/interop/peers_test.py",
    "python examples/ray_tune.py": "tests/system/clusters/ray_test.py",
    "cmake --install": "tests/system/package/package_test.py",
    "--target install": "tests/system/package/package_test.py",
    "cpack ": "tests/system/package/package_test.py",
    "pkg-config --cflags": "tests/system/package/package_test.py",
    "find_package(fermata": "tests/system/package/package_test.py",
    "FetchContent_Declare": "tests/system/package/package_test.py",
    "add_subdirectory(fermata": "tests/system/package/package_test.py",
}

MPI_ON_LOOPBACK = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",  # Open MPI 5 needs this form.
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
}

RECIPE = """\
{type: transformer, enc-depth: 1, dec-depth: 1, dim-emb: 16, transformer-dim-ffn: 16,
 transformer-heads: 2, mini-batch: 8, maxi-batch: 2, seed: 1, after: 2u, beam-size: 1,
 train-sets: [dev.en, dev.de], vocabs: [small.spm, small.spm], dim-vocabs: [100, 100]}
"""

# This imitates a trainer that is safe to preempt.
TRAIN_PY = """\
import pathlib, signal, sys, time
stopped = []
signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))
folder = pathlib.Path(sys.argv[4])
weights, draft = folder / "weights.bin", folder / "draft"
for step in range(int(weights.read_text()) if weights.exists() else 0, int(sys.argv[2]), 10):
    time.sleep(0.004)
    draft.write_text(str(step + 10))
    draft.replace(weights)
    if stopped:
        sys.exit(143)
"""

# This replaces timeout(1). It sends SIGTERM at the first line of progress, not at a guessed time.
TIMEOUT = """\
#!/usr/bin/env python3
import subprocess, sys
assert sys.argv[1] == "--preserve-status" and float(sys.argv[2]) > 0
job = subprocess.Popen(sys.argv[3:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
for line in job.stdout:
    print(line, end="")
    if "Update 100:" in line or ": Up. 100 :" in line:
        job.terminate()
sys.exit(job.wait())
"""

# This replaces scripts/setup. It gives a quickstart only the target that it asks for.
SETUP = """\
#!/bin/sh -e
mkdir -p build/examples
case $FERMATA_TARGET in
  fermata_program) ln -s "$BUILD/fermata" build ;;
  *) ln -s "$BUILD/examples/$FERMATA_TARGET" build/examples ;;
esac
"""

# tests/system/package/wheel_test.py follows the last one.
QUICKSTARTS = [
    ROOT / f"docs/quickstart-{name}.md" for name in ("own-loop", "translation", "python")
]


def runner_of(listing):
    return next((file for words, file in RUN_ELSEWHERE.items() if words in listing.text), None)


def unindented(text):
    return "".join(f"\n{line.strip()}" for line in text.splitlines() if line.strip()) + "\n"


class Text(unittest.TestCase):
    def test_every_listing_of_code_or_a_format_is_part_of_a_file_that_a_test_uses(self):
        patterns = ["examples/*.cpp", "tests/system/manual/*.cpp", "tests/samples/**/*.yml"]
        patterns += ["examples/*.py", "tests/python/listings_test.py"]
        texts = [file.read_text() for pattern in patterns for file in ROOT.glob(pattern)]
        files = [unindented(re.sub(r"  # noqa: \w+", "", text)) for text in texts]
        for listing in listings("cpp", "diff", "python", "yaml"):
            text = listing.text
            if listing.language == "diff":
                text = re.sub(r"^[+ ]|^-.*\n", "", text, flags=re.MULTILINE)
            parts = [unindented(part) for part in text.split("\n...\n")]
            self.assertTrue(any(all(part in file for part in parts) for file in files), listing)

    def test_the_readme_adds_four_lines_of_python_and_seven_of_cpp(self):
        added = [len(re.findall(r"^\+", one.text, re.MULTILINE)) for one in listings("diff")]
        self.assertEqual(added, [4, 7])

    def test_no_listing_goes_untried(self):
        for listing in listings():
            if listing.language not in {"", "cpp", "diff", "python", "yaml", "sh"}:
                self.assertIsNotNone(runner_of(listing), listing)
        for words, file in RUN_ELSEWHERE.items():
            self.assertTrue(listing_with(words))
            self.assertIn(f'listing_with("{words}")', (ROOT / file).read_text())

    def test_the_scripts_in_listings_are_run_by_the_checks(self):
        checks = (ROOT / ".ci/run").read_text()
        for listing in listings("sh"):
            for script in re.findall(r"^(scripts/[\w-]+)", listing.text, re.MULTILINE):
                self.assertIn(script, checks, listing)

    def test_the_readme_links_to_every_page(self):
        readme = PAGES[0].read_text()
        for page in PAGES[1:]:
            self.assertIn(f"]({page.relative_to(ROOT)})", readme)

    def test_the_recovery_guide_is_headed_by_the_programs_own_messages(self):
        files = [file for top in ("src", "kernels") for file in ROOT.glob(f"{top}/**/*.[ch]pp")]
        files += ROOT.glob("src/python/**/*.py")
        source = re.sub(r'"\s*\n\s*"', "", "".join(file.read_text() for file in files))
        guide = (ROOT / "docs/guides/recovering.md").read_text()
        headings = re.findall(r"^### (.*)", guide, re.MULTILINE)
        self.assertTrue(headings)
        for message in re.findall(r"`(.*?)`", "".join(headings)):
            for words in message.split(" ... "):
                with self.subTest(words):
                    self.assertTrue(words in source)

    def test_every_link_leads_somewhere(self):
        for page in [*PAGES, ROOT / "CHANGELOG.md"]:
            prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
            for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", prose):
                target = page.parent / file if file else page
                self.assertTrue(target.exists(), f"{page}: {file}")
                if anchor:
                    headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                    anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                    self.assertIn(anchor, anchors, page)


class Commands(unittest.TestCase):
    """Each listing runs as it stands, in a folder with the files that a reader would have."""

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        for name in "build", "configs", "logs", "sweep":
            (self.folder / name).mkdir()
        (self.folder / "build/fermata").symlink_to(BUILD / "fermata")
        self.write_text_files()
        for recipe in ROOT.glob("configs/*.yml"):
            short = re.sub(r"^after: .*", "after: 2u", recipe.read_text(), flags=re.MULTILINE)
            self.write(f"configs/{recipe.name}", short)
        for name in "my.yml", "recipe.yml":
            self.write(name, RECIPE)
        for worker in range(8):
            self.write(f"sweep/{worker}.yml", RECIPE.replace("}", f", model: {worker}.npz}}"))
        self.write("train.py", TRAIN_PY)
        self.write("evaluate.sh", "#!/bin/sh\n").chmod(0o755)
        self.write("build/perf", '#!/bin/sh\nshift 3\nexec "$@"\n').chmod(0o755)
        self.environment = {
            **os.environ,
            "CUDA_VISIBLE_DEVICES": "",  # A real GPU may be one that this build can't use.
            "PATH": f"{self.folder}/build:{Path(sys.executable).parent}:{os.environ['PATH']}",
        }

    def write(self, name, text):
        file = self.folder / name
        file.write_bytes(gzip.compress(text.encode(), 1) if name.endswith(".gz") else text.encode())
        return file

    def write_text_files(self):
        generator = random.Random(1)
        words = ["".join(generator.choices("aeioubdgklmnprst", k=6)) for _ in range(9000)]
        for side in "en", "de":
            lines = [" ".join(generator.choices(words, k=6)) + "\n" for _ in range(3000)]
            for name, count in {"train": 3000, "train.bpe": 50, "dev": 50}.items():
                self.write(f"{name}.{side}" + ".gz" * (name == "train"), "".join(lines[:count]))
            for name in f"test.{side}", f"val.{side}.gz", f"test_2016_flickr.{side}.gz":
                self.write(name, "".join(lines[:2]))

    def run_command(self, command):
        wrapper, environment = [], dict(self.environment)
        if "--devices" in command:
            command = command.replace("fermata", str(self.emulated()), 1)
            environment["FERMATA_EMULATE"] = "gpus=4"
        if "--gpus 1" in command:
            environment["CUDA_VISIBLE_DEVICES"] = "0,1"
        if command.startswith("mpirun"):
            wrapper = self.isolation()
            environment |= MPI_ON_LOOPBACK
        result = subprocess.run(
            [*wrapper, "bash", "-e", "-o", "pipefail", "-c", command],
            cwd=self.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.assertEqual(result.returncode, 0, f"{command}\n{result.stdout}{result.stderr}")

    def emulated(self):
        program = BUILD / "tests/fermata_emulated"
        if not program.exists():
            self.skipTest("there is no CUDA Toolkit to build the emulation with")
        return program

    def isolation(self):
        isolate = ROOT / "scripts/isolate"
        if not shutil.which("mpirun") or b"libmpi" not in (BUILD / "fermata").read_bytes():
            self.skipTest("the program was built without MPI")
        if "FERMATA_REQUIRE_NAMESPACES" not in os.environ and subprocess.call([isolate, "true"]):
            self.skipTest("there can be no network namespace here")
        return [isolate]

    def run_listing(self, listing):
        if listing.text.startswith(("fermata decode", "fermata score", "fermata status")):
            self.run_command("fermata -c my.yml -v vocab.spm vocab.spm")
        for command in listing.commands():
            with self.subTest(command):
                self.run_command(command)


class Quickstarts(unittest.TestCase):
    """A page's listings run in order, in a folder that has only files of the repository."""

    def follow(self, page):
        """Returns all that the commands print."""
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        folder = Path(scratch.name)
        (folder / "configs").symlink_to(ROOT / "configs")
        for name, text in ("bin/timeout", TIMEOUT), ("scripts/setup", SETUP):
            (folder / name).parent.mkdir()
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        shutil.copy(ROOT / "scripts/make_numbers.py", folder / "scripts")
        script = "".join(listing.text for listing in listings("sh") if listing.page == page)
        result = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=folder,
            env={
                **os.environ,
                "BUILD": str(BUILD),
                "CUDA_VISIBLE_DEVICES": "",
                "PATH": f"{folder}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.assertEqual(result.returncode, 0, result.stdout)
        return result.stdout

    def expect_as_shown(self, page, *texts):
        output = self.follow(page)
        shown = "".join(listing.text for listing in listings("") if listing.page == page)
        for text in "status 143\n", *texts, "identical\n":
            self.assertIn(text, shown)
            self.assertIn(text, output)

    def test_a_loop_of_ones_own_stops_resumes_and_ends_with_the_same_bits(self):
        self.expect_as_shown(QUICKSTARTS[0], "Update 1000000: y = 2.99")

    def test_a_translation_model_stops_resumes_and_translates(self):
        self.expect_as_shown(
            QUICKSTARTS[1],
            "numbers/model.npz is stopped: stopped by SIGTERM\n",
            "Resuming at update ",
            "drei hundert zwei und vierzig\n",
        )


for number, listing in enumerate(listings("sh")):
    is_a_check = listing.text.startswith(("scripts/", ".ci/run"))
    if not runner_of(listing) and not is_a_check and listing.page not in QUICKSTARTS:
        name = f"test_{listing.page.stem}_{number}"
        setattr(Commands, name, lambda self, listing=listing: self.run_listing(listing))

if __name__ == "__main__":
    unittest.main(verbosity=2)
