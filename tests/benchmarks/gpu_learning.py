"""Trains on Multi30k in bfloat16, once undisturbed and once preempted throughout."""

import filecmp
import gzip
import random
import subprocess
import threading
import time
from pathlib import Path
from typing import NamedTuple

from runs import CONFIGS, VALID_BLEU, require_bfloat16

SIDES = ("en", "de")


class Slot(NamedTuple):
    status: int
    log: str
    seconds: float  # From the start of training to the exit.


def run_slot(command: list[str], folder: Path, limit: float | None) -> Slot:
    """Sends SIGTERM so many seconds after training has started."""
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        timer = threading.Timer(limit or 0, process.terminate)
        log, start = "", 0.0
        for line in process.stderr or ():
            log += line
            if "Training started" in line:
                start = time.perf_counter()
                if limit:
                    timer.start()
        timer.cancel()
    if process.returncode not in {0, 143}:
        raise RuntimeError(f"the exit status is {process.returncode}, after this log:\n{log}")
    require_bfloat16(log)
    return Slot(process.returncode, log, time.perf_counter() - start)


def report(
    program: list[str],
    multi30k: Path,
    work: Path,
    options: list[str],
    test_lines: int | None,
    preemptions: int,
) -> tuple[float, bool]:
    """Prints a table. Returns the BLEU, and whether the two runs have the same bits.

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

    print("| Run | Seconds of training | Preemptions | BLEU on test2016 |\n|---|---|---|---|")
    draw = random.Random(1)
    limit = None
    for name in "undisturbed", "preempted":
        (work / name).mkdir()
        slots: list[Slot] = []
        while not slots or slots[-1].status != 0:
            slots.append(run_slot(command, work / name, limit and limit * draw.uniform(0.5, 1.5)))
        seconds = sum(slot.seconds for slot in slots)
        bleu = float(VALID_BLEU.findall("".join(slot.log for slot in slots))[-1])
        print(f"| {name} | {seconds:.0f} | {len(slots) - 1} | {bleu:.2f} |")
        limit = seconds / preemptions
    if len(slots) < 3:
        raise RuntimeError("the second run was hardly preempted")
    files = ["model.npz", "model.npz.optimizer.npz"]
    same, _, _ = filecmp.cmpfiles(work / "undisturbed", work / "preempted", files, shallow=False)
    print(f"\nThe weights and optimizer state {'are the same' if same == files else 'DIFFER'}.")
    return bleu, same == files
