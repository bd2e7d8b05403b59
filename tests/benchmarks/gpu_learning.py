"""Trains on Multi30k in bfloat16, once undisturbed and once preempted throughout."""

import filecmp
import gzip
import random
import re
import subprocess
import threading
import time
from pathlib import Path

from runs import CONFIGS, require_bfloat16

SIDES = ("en", "de")
BLEU = re.compile(r"\[valid\] .* : bleu : ([\d.]+)")


def run_slot(command: list[str], folder: Path, seconds: float | None) -> tuple[int, str]:
    """Sends SIGTERM so long after training has started. Gives the status and the log."""
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        timer = threading.Timer(seconds or 0, process.terminate)
        log = ""
        for line in process.stderr or ():
            log += line
            if seconds and "Training started" in line:
                timer.start()
        timer.cancel()
    if process.returncode not in {0, 143}:
        raise RuntimeError(f"the exit status is {process.returncode}, after this log:\n{log}")
    require_bfloat16(log)
    return process.returncode, log


def report(
    program: list[str], multi30k: Path, work: Path, options: list[str], test_lines: int | None
) -> tuple[float, bool]:
    """Prints a table. Gives the BLEU, and whether the two runs have the same bits.

    The only validation is the last, on test2016, so that set decides nothing about the model.
    """
    for side in SIDES:
        text = gzip.decompress((multi30k / f"tok/test_2016_flickr.{side}.gz").read_bytes())
        (work / f"test.{side}").write_bytes(b"".join(text.splitlines(True)[:test_lines]))
    command = [*program, "-c", str(CONFIGS / "multi30k-laptop.yml")]
    command += ["-t", *(str(multi30k / f"tok/train.{side}.gz") for side in SIDES)]
    command += ["--valid-sets", *(str(work / f"test.{side}") for side in SIDES)]
    command += ["-v", *[str(work / "vocab.spm")] * 2, "-m", "model.npz", "--seed", "1"]
    command += [*"--devices 0 --fp16 --valid-freq 1000000 --valid-metrics bleu".split(), *options]

    print("| Run | Seconds | Preemptions | BLEU on test2016 |\n|---|---|---|---|")
    draw = random.Random(1)
    slot = None
    for name in "undisturbed", "preempted":
        (work / name).mkdir()
        start, logs, status = time.perf_counter(), [], 143
        while status != 0:
            status, log = run_slot(command, work / name, slot and slot * draw.uniform(0.5, 1.5))
            logs.append(log)
        seconds = time.perf_counter() - start
        bleu = float(BLEU.findall("".join(logs))[-1])
        print(f"| {name} | {seconds:.0f} | {len(logs) - 1} | {bleu:.2f} |")
        slot = seconds / 15
    files = ["model.npz", "model.npz.optimizer.npz"]
    same, _, _ = filecmp.cmpfiles(work / "undisturbed", work / "preempted", files, shallow=False)
    print(f"\nThe weights and optimizer state {'are the same' if same == files else 'DIFFER'}.")
    return bleu, same == files
