"""Measures a stop with a mirror in S3 against a bare rclone, and how soon a notice is obeyed.

The measuring runs in a process of its own, under scripts/isolate.
"""

import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from runs import LOG_LINE, Runs, make_empty, read_until
from setting import Setting, python

ROOT = Path(__file__).resolve().parents[2]
HELPERS = [ROOT / "tests" / folder for folder in ("notices", "system/clusters", "system/spot")]
TRIALS = 7
# A virtual machine gives free memory back to its host after a few seconds, and touching it again is
# slow. Without a pause, only the copy that follows a trainer's exit would find memory at hand.
PAUSE = 5
NOTICES = 10


def report(setting: Setting) -> None:
    subprocess.run([ROOT / "scripts/setup-s3"], stdout=sys.stderr, check=True)
    runs = setting.runs("mirror")
    command = python("mirror_bench.py", runs.work, *runs.program, *runs.options)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, HELPERS))}
    print(subprocess.check_output([ROOT / "scripts/isolate", *command], env=environment, text=True))


def start(command: list[str], environment: Mapping[str, str]) -> subprocess.Popen[str]:
    """Returns a trainer that has made two updates."""
    process = subprocess.Popen(
        [*command, "--disp-freq", "1"], stderr=subprocess.PIPE, text=True, env=environment
    )
    read_until(process, LOG_LINE, 2)
    return process


def seconds_to_exit(process: subprocess.Popen[str]) -> float:
    began = time.perf_counter()
    process.terminate()
    _, log = process.communicate()
    if process.returncode != 143:
        raise RuntimeError(f"the exit status is {process.returncode}, after this log:\n{log}")
    return time.perf_counter() - began


def report_stops(runs: Runs) -> None:
    from s3_server import S3Server

    print("| Model | Checkpoint | Stop, mirrored | Stop, local | `rclone copy` | Ratio |")
    print("|---|---|---|---|---|---|")
    with S3Server(ROOT / "build-s3/bin/weed", make_empty(runs.work / "s3")) as s3:
        for model in "tiny", "base":
            mirrored: list[float] = []
            local: list[float] = []
            bare: list[float] = []
            for trial in range(TRIALS):
                mirror = ["--mirror", f"s3://runs/{model}/{trial}"]
                time.sleep(PAUSE)
                for times, more in (mirrored, mirror), (local, []):
                    command = [*runs.program, *runs.new_run(model), *more]
                    times.append(seconds_to_exit(start(command, s3.environment)))
                    os.sync()
                generation = runs.work / "run/model.npz.checkpoints/00000001"
                time.sleep(PAUSE)
                began = time.perf_counter()
                s3.rclone("copy", generation, f":s3:runs/{model}/bare{trial}").check_returncode()
                bare.append(time.perf_counter() - began)
                s3.rclone("delete", f":s3:runs/{model}")
                os.sync()
            size = sum(file.stat().st_size for file in generation.iterdir())
            ours, save, copy = map(statistics.median, (mirrored, local, bare))
            print(
                f"| {model} | {size / 1e6:.0f} MB | {ours:.2f} s | {save:.2f} s | {copy:.2f} s "
                f"| {(ours - save) / copy:.2f} |"
            )
    version = subprocess.check_output(["rclone", "version"], text=True).split()[1]
    print(f"\nrclone is {version.removesuffix('-DEV')}.")


def report_notices(runs: Runs) -> None:
    from metadata_mocks import MOCKS

    print("\n| Cloud | From the notice to the exit, median | Worst |\n|---|---|---|")
    draw = random.Random(1)
    for kind in MOCKS:
        times = []
        for _ in range(NOTICES):
            mock = kind()
            command = [*runs.program, *runs.new_run("tiny"), "--preemption-notice", mock.cloud]
            process = start(command, os.environ | mock.environment)
            time.sleep(draw.random())
            began = time.perf_counter()
            mock.preempt(120)
            process.communicate()
            times.append(time.perf_counter() - began)
            mock.close()
            if process.returncode != 143:
                raise RuntimeError(f"the exit status is {process.returncode}")
        print(f"| {kind.cloud} | {statistics.median(times):.2f} s | {max(times):.2f} s |")


if __name__ == "__main__":
    isolated = Runs([sys.argv[2]], sys.argv[3:], Path(sys.argv[1]))
    report_stops(isolated)
    report_notices(isolated)
