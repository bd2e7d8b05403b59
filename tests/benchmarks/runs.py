"""Times runs of the trainer, on any device."""

import random
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from floor import disk_floor

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
STOPS = 7
MARIAN = "import pymarian, sys; pymarian.Trainer(sys.argv[1]).train()"
LOG_LINE = re.compile(r"Time ([\d.]+)s : ([\d.]+) words/s")
VALID_BLEU = re.compile(r"\[valid\] .* : bleu : ([\d.]+)")
SAVED_LINE = re.compile(r"Saved update \d+ in (\d+) ms")


def log_of(command: list[str]) -> str:
    run = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
    if run.returncode != 0:
        raise RuntimeError(f"the exit status is {run.returncode}, after this log:\n{run.stderr}")
    return run.stderr


def read_until(process: subprocess.Popen[str], pattern: re.Pattern[str], times: int = 1) -> str:
    """Returns the log, as soon as so many of its lines have matched the pattern."""
    log = ""
    for line in process.stderr or ():
        log += line
        if pattern.search(line) and (times := times - 1) == 0:
            return log
    raise RuntimeError(f"training ended, after this log:\n{log}")


def speed_in(log: str) -> tuple[float, float]:
    """Returns the words a second and the seconds of all periods but the first, which warms up."""
    periods = [(float(seconds), float(rate)) for seconds, rate in LOG_LINE.findall(log)[1:]]
    total = sum(seconds for seconds, _ in periods)
    return sum(seconds * rate for seconds, rate in periods) / total, total


def words_per_second(command: list[str]) -> float:
    return speed_in(log_of(command))[0]


def require_bfloat16(log: str) -> None:
    if "activations and products are bfloat16" not in log:
        raise RuntimeError(f"the run was not in bfloat16:\n{log}")


def peak_megabytes(process: int) -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def make_empty(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


class Stop(NamedTuple):
    """The size of the checkpoint is in bytes, and the other fields are in seconds."""

    update: float
    to_exit: float
    save: float
    floor: float
    size: float


@dataclass
class Runs:
    program: list[str]
    options: list[str]  # These choose the data and the device.
    work: Path

    def new_run(self, model: str) -> list[str]:
        """Empties the run's folder, and returns the options of a new run."""
        make_empty(self.work / "run")
        return self.same_run(model)

    def same_run(self, model: str) -> list[str]:
        """Returns the options that resume the last run."""
        files = ["-c", str(CONFIGS / f"{model}.yml"), "-m", str(self.work / "run/model.npz")]
        return [*files, "--seed", "1", "--sync-sgd", *self.options]

    def timed_run(self, model: str, updates: int) -> list[str]:
        """Returns the options of a new run with one period to warm up, and five to time."""
        period = updates // 5
        return [*self.new_run(model), "--disp-freq", str(period), "--after", f"{6 * period}u"]

    def stop_once(self, model: str, generator: random.Random) -> Stop:
        """Sends SIGTERM within the third update, or on a fast device, after 0.4 s of them."""
        command = [*self.program, *self.new_run(model), "--disp-freq", "1"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr is not None
            ends = []
            for _ in filter(LOG_LINE.search, process.stderr):
                ends.append(time.perf_counter())
                if ends[-1] - ends[0] > 0.4:
                    break
            else:
                raise RuntimeError(f"training ended, with the status {process.wait()}")
            update = (ends[-1] - ends[0]) / (len(ends) - 1)
            time.sleep(generator.uniform(0.1, 0.6) * update)
            start = time.perf_counter()
            process.terminate()
            status = process.wait()
            seconds = time.perf_counter() - start
            saved = SAVED_LINE.search(process.stderr.read())
        if status != 143 or not saved:
            raise RuntimeError(f"the exit status is {status}")
        size = sum(file.stat().st_size for file in (self.work / "run").glob("*.npz"))
        return Stop(update, seconds, int(saved[1]) / 1e3, disk_floor(self.work / "run", size), size)


def report_stops(runs: Runs, models: Iterable[str], count: int) -> dict[str, Stop]:
    """Prints a table, and returns each model's medians."""
    print("| Model | Checkpoint | An update | To exit, median | Worst | Disk floor | Ratio |")
    print("|---|---|---|---|---|---|---|")
    generator = random.Random(1)
    medians = {}
    for model in models:
        stops = [runs.stop_once(model, generator) for _ in range(count)]
        mid = medians[model] = Stop(*map(statistics.median, zip(*stops, strict=True)))
        print(
            f"| {model} | {mid.size / 1e6:.0f} MB | {mid.update:.3g} s | {mid.to_exit:.2f} s "
            f"| {max(stop.to_exit for stop in stops):.2f} s | {mid.floor:.2f} s "
            f"| {mid.to_exit / mid.floor:.2f} |"
        )
    saves = ", ".join(f"{model} {mid.save:.2f} s" for model, mid in medians.items())
    print(f"\nOf that, the save itself: {saves}")
    return medians
