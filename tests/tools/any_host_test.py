"""Tries drill, run and status on the examples. Its argument is the build folder."""

import json
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(sys.argv.pop(1)).resolve()
SCHEDULED, OWN_LOOP = BUILD / "examples/fit_curve", BUILD / "examples/own_loop"
WITH_RUN = BUILD / "examples/ten_lines"


class Tools(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def fermata(self, *words, status=0):
        command = [BUILD / "fermata", *words]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout + result.stderr

    def test_status_follows_a_host_that_run_starts_and_stops(self):
        command = [BUILD / "fermata", "run", "--", SCHEDULED, "store", str(10**15)]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE) as launcher:
            try:
                next(line for line in launcher.stdout if line.startswith(b"Update "))
                self.assertIn("store is running: its lock is held", self.fermata("status", "store"))
            finally:
                launcher.terminate()
                launcher.communicate()
        self.assertEqual(launcher.returncode, 143)
        report = json.loads(self.fermata("status", "--json", "store"))
        self.assertEqual((report["state"], report["verified"]), ("stopped", True))
        end = report["update"] + 5
        self.fermata("run", "--", SCHEDULED, "store", str(end))
        self.assertRegex(self.fermata("status", "store"), f"is finished.*\nSaved at update {end},")

    def test_status_verifies_the_store_of_a_host_that_keeps_its_own_loop(self):
        self.assertIn("is not a checkpoint store", self.fermata("status", ".", status=2))
        self.fermata("run", "--", OWN_LOOP, "store", "10")
        self.assertRegex(self.fermata("status", "store"), "is idle.*\n.*00000001' verifies")
        (self.folder / "store/00000001/state").write_text("other")
        self.assertIn("is damaged", self.fermata("status", "store", status=1))

    def test_a_host_that_uses_a_run_is_rolled_back_and_ends_with_the_same_bits(self):
        self.fermata("run", "--", WITH_RUN, "store", "1500")
        self.assertRegex(self.fermata("status", "store"), "is finished.*\nSaved at update 1500\n")
        self.fermata("rollback", "store", "--to", "1")
        self.assertRegex(self.fermata("status", "store"), "is stopped.*\nSaved at update 1000\n")
        expected = (self.folder / "store/00000002/model").read_bytes()
        self.assertIn("Update 1100:", self.fermata("run", "--", WITH_RUN, "store", "1500"))
        self.assertEqual((self.folder / "store/00000004/model").read_bytes(), expected)

    def test_a_finished_run_removes_the_record_that_a_kill_has_cut_short(self):
        self.fermata("run", "--", WITH_RUN, "store", "10")
        (self.folder / "store/last-run.yml.fermata-tmp").write_text("host: ")
        self.fermata("run", "--", WITH_RUN, "store", "10")
        self.assertEqual(list(self.folder.glob("store/*.fermata-tmp")), [])

    def test_status_calls_no_damaged_store_idle(self):
        self.fermata("run", "--", SCHEDULED, "store", "10")
        manifest = self.folder / "store/00000001/manifest.yml"
        self.assertIn("is finished", self.fermata("status", "--", "store"))
        manifest.unlink()
        self.assertIn("store is stopped", self.fermata("status", "store", status=1))

    def test_a_drill_compares_the_newest_checkpoints_of_stores(self):
        report = self.fermata("drill", "--", SCHEDULED, "{dir}", "10000")
        self.assertIn("@newest/state is identical", report)
        # A start that finds a store goes one update further.
        further = '[ -e {dir}/store ] && n=3001 || n=3000; exec "$0" {dir}/store $n'
        report = self.fermata("drill", "-n", "2", "--", "sh", "-c", further, SCHEDULED, status=1)
        self.assertIn("store/@newest/state DIFFERS", report)

    def test_a_drill_compares_a_hosts_other_files_in_its_store_too(self):
        script = 'cd {dir}; mkdir -p 0d; echo >>0d/x; ln -sfn loop loop; exec "$0" . 3000'
        report = self.fermata("drill", "-n", "2", "--", "sh", "-c", script, SCHEDULED, status=1)
        self.assertIn("0d/x DIFFERS", report)


if __name__ == "__main__":
    unittest.main()
