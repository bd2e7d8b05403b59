"""Drills the gallery's trainers with the default options. Its argument is the program.

It takes one seed, or ten if FERMATA_THOROUGH is set.
"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROGRAM = Path(sys.argv.pop(1)).resolve()
GALLERY = Path(__file__).resolve().parent / "gallery"
SEEDS = range(1, 11 if os.environ.get("FERMATA_THOROUGH") else 2)

# The promise that each breaks, a part of the message, and a part of the signal's description.
FAULTY = {
    "WaitsForAnUploadAtAStop": ("Prompt", "didn't stop within the grace", "SIGTERM"),
    "OrphansItsLoader": ("Tidy", "left processes behind", "SIGKILL to the process"),
    "IgnoresItsFlag": ("Prompt", "never obeyed", "SIGTERM"),
    "NeverLoads": ("Onward", "from scratch", ""),
    "LoadsAndThenResets": ("Onward", "from scratch", ""),
    "LoadsAnotherName": ("Onward", "from scratch", ""),
    "ExitsWithoutSaving": ("Onward", "stops kept nothing", "SIGTERM"),
    "FlushesOnlyItsMetricsAtAStop": ("Onward", "stops kept nothing", "SIGTERM"),
    "WritesOnlyANoteAtAStop": ("Onward", "stops kept nothing", "SIGTERM"),
    "SavesInPlace": ("Whole", "a restart exited with 1", "while writing 'checkpoint.json'"),
    "HidesATornCheckpoint": ("Whole", "checkpoint was lost", "while writing 'checkpoint.json'"),
    "SavesInPlaceForAStop": ("Whole", "a restart exited with 1", "for a stop"),
    "RemovesTheOldCheckpointFirst": ("Whole", "checkpoint was lost", "SIGKILL"),
    "LosesItsCheckpointButReadsANote": ("Whole", "checkpoint was lost", "SIGKILL"),
    "RemovesItsLinkBeforeMakingItAgain": ("Whole", "checkpoint was lost", "just after removing"),
    "ResumesFromAnUnfinishedFolder": ("Whole", "a restart exited with 1", "'checkpoint-0"),
    "LeavesALockFile": ("Whole", "a restart exited with 1", "SIGKILL"),
    "SavesTwoFilesOneByOne": ("Exact", "DIFFERS", "SIGKILL"),
    "LosesItsGenerator": ("Exact", "DIFFERS", "SIGTERM to the process"),
    "LosesItsGeneratorAndEvaluates": ("Exact", "checkpoint.json DIFFERS", "SIGTERM"),
    "SavesAveragedWeightsInAValidation": ("Exact", "DIFFERS", "SIGTERM"),
    "HasNoSeedAndEvaluates": ("Not repeatable", "leaves no state to compare", ""),
    "LosesItsOptimizer": ("Exact", "DIFFERS", "SIGTERM to the process"),
    "LosesItsBestScore": ("Exact", "best.json DIFFERS", ""),
    "SavesInItsHandler": ("Exact", "DIFFERS", "SIGTERM"),
    "RepeatsRowsOfItsMetrics": ("Exact", "metrics.csv DIFFERS", "SIGKILL"),
    "TrustsATornResult": ("Exact", "result.txt DIFFERS", "while writing 'result.txt'"),
    "HasNoSeed": ("Not repeatable", "leaves no state to compare", ""),
    "HasNoHandler": ("Tidy", "killed by SIGTERM without saving", "SIGTERM"),
    "ExitsWithZeroAtAStop": ("Tidy", "exited with 0 after SIGTERM", "SIGTERM"),
    "DiesWithItsLoader": ("Tidy", "exited with 1 without saving", "SIGTERM to the whole tree"),
    "ScriptWithoutExec": ("Tidy", "killed by SIGTERM", "SIGTERM to the process"),
    "ScriptThatDoesNotWait": ("Tidy", "still saving", "SIGTERM"),
}
SAFE = [
    "StartsAndEndsSlowly",
    "Trainer",
    "WithLoader",
    "PreparesItsDataOnce",
    "ValidatesAfterEachSave",
    "SavesOnlyForAStop",
    "LeavesAnEarlierCheckpoint",
    "KeepsTheLastFoldersByTheClock",
    "SavesInTheBackground",
    "RaisesTheSignalAgain",
    "KeepsAJournal",
    "ScriptThatForwards",
    "ScriptUnderTheLauncher",
]
FORWARD = """trap 'kill $! 2>/dev/null' TERM; "$@" & wait $!"""
SCRIPTS = {
    "ScriptWithoutExec": ["sh", "-c", '"$@"; echo done', "sh"],
    "ScriptThatDoesNotWait": ["sh", "-c", FORWARD, "sh"],
    "ScriptThatForwards": ["bash", "-c", FORWARD + "; wait $!", "bash"],
    "ScriptUnderTheLauncher": [PROGRAM, "run", "--", "sh", "-c", '"$@"; echo done', "sh"],
}


def drill(name, seed):
    file = "faulty_trainers.py" if name in FAULTY and name not in SCRIPTS else "safe_trainers.py"
    trainer = [sys.executable, "-SB", GALLERY / file, "Trainer" if name in SCRIPTS else name]
    command = [*SCRIPTS.get(name, []), *trainer, "{dir}"]
    with tempfile.TemporaryDirectory() as folder:
        options = ["drill", "--json", "--seed", str(seed), "--"]
        result = subprocess.run([PROGRAM, *options, *command], cwd=folder, capture_output=True)
    return result.returncode, json.loads(result.stdout or "{}") or result.stderr


class Gallery(unittest.TestCase):
    def drill_all(self, names):
        cases = [(name, seed) for seed in SEEDS for name in names]
        # The trainers mostly sleep.
        with ThreadPoolExecutor(4) as pool:
            return zip(cases, list(pool.map(lambda case: drill(*case), cases)), strict=True)

    def test_each_faulty_trainer_fails_for_its_own_reason(self):
        for (name, seed), (status, report) in self.drill_all(FAULTY):
            with self.subTest(name, seed=seed):
                self.assertEqual(status, 1, report)
                promise, what, signal = FAULTY[name]
                found = [
                    fault
                    for fault in report["faults"]
                    if fault["promise"] == promise
                    and what in fault["what"]
                    and signal in str(fault["signals"]).replace("\\", "")
                ]
                self.assertTrue(found, report["faults"])

    def test_each_safe_trainer_passes(self):
        for (name, seed), (status, report) in self.drill_all(SAFE):
            with self.subTest(name, seed=seed):
                self.assertEqual(status, 0, report)
                self.assertGreaterEqual(report["in_mid_run"], 10, report)
                self.assertTrue(report["identical"]["result.txt"])


if __name__ == "__main__":
    unittest.main()
