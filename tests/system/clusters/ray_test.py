"""Tests the Ray Tune example on a real Ray. scripts/ray-example --test runs it."""

import json
import os
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

import ray
import ray_tune
from listings import ROOT, listing_with
from namespace import neighbours, require_isolation, wait_until

RUNS, COMMAND = Path(sys.argv[1]), sys.argv[3:]


class RayTune(unittest.TestCase):
    def test_trials_that_are_stopped_early_save_and_leave_nothing_behind(self):
        ray.init(include_dashboard=False)
        self.addCleanup(ray.shutdown)
        results = ray_tune.search(COMMAND, RUNS)
        self.assertEqual(results.errors, [])
        self.assertNotIn("fermata", neighbours().values())

        def states():
            return {group["state"] for group in ray.util.placement_group_table().values()}

        wait_until(lambda: states() == {"REMOVED"}, states)
        ray.shutdown()
        wait_until(lambda: not neighbours(), neighbours)

        runs = {}
        for result in results:
            model = RUNS / f"rate-{result.config['rate']}" / "model.npz"
            status = json.loads(subprocess.check_output([COMMAND[0], "status", "--json", model]))
            self.assertGreaterEqual(status["update"], result.metrics["update"])
            runs[status["state"]] = (result.config["rate"], model, status["reason"])
        self.assertEqual(set(runs), {"stopped", "finished"})

        rate, model, reason = runs["stopped"]
        self.assertEqual(reason, "stopped by SIGTERM")
        whole = RUNS / "whole.npz"
        for name in model, whole:
            options = ["-m", name, "-l", str(rate), "--valid-metrics", "ce-mean-words", "--quiet"]
            subprocess.run([*COMMAND, *options], check=True)
        self.assertEqual(model.read_bytes(), whole.read_bytes())

    def test_the_manuals_command_runs(self):
        folder = RUNS / "manual"
        folder.mkdir()
        (folder / "examples").symlink_to(ROOT / "examples")
        dump = subprocess.check_output([*COMMAND, "--after", "100u", "--dump-config"])
        (folder / "my.yml").write_bytes(dump)
        for side in "en", "de":
            shutil.copy(RUNS / f"valid.{side}", folder / f"dev.{side}")
        path = f"PATH={Path(COMMAND[0]).parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        command = ["env", path, "sh", "-c", listing_with("python examples/ray_tune.py")]
        table = subprocess.check_output(command, cwd=folder, text=True)
        self.assertEqual(table.count(" | 100 | "), len(ray_tune.RATES))
        wait_until(lambda: not neighbours(), neighbours)


if __name__ == "__main__":
    require_isolation()
    unittest.main(argv=sys.argv[:1], verbosity=2)
