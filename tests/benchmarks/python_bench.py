"""Measures the Python package on a state of 1 GB, beside PyTorch's own ways and the disk."""

import os
import statistics
import subprocess
from pathlib import Path

from floor import disk_floor
from runs import make_empty
from setting import Setting, python

TRIALS = 5


def measure(setting: Setting, mode: str, folder: Path) -> dict[str, float]:
    environment = {**os.environ, "PYTHONPATH": str(setting.build / "python")}
    command = python("python_job.py", mode, folder)
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    times = {name: float(value) for name, value in map(str.split, ended.stdout.splitlines())}
    if ended.returncode != (143 if mode == "stop" else 0) or (
        mode == "stop" and "atexit" not in times
    ):
        raise RuntimeError(f"{mode} ended with {ended.returncode}: {ended.stderr}")
    return times


def set_cache(files: list[Path], is_warm: bool) -> None:
    for path in files:
        with path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while is_warm and file.read(1 << 24):
                pass


def trial(setting: Setting) -> dict[str, float]:
    folder = make_empty(setting.work / "python")
    os.sync()
    times = measure(setting, "stop", folder)
    size = sum(file.stat().st_size for file in folder.glob("run/0*/*"))
    times["floor"] = disk_floor(make_empty(folder), size)
    times |= measure(setting, "stalls", folder)
    files = {"load": [*max(folder.glob("run/0*")).iterdir()], "torch.load": [folder / "state.pt"]}
    for cache in "cold", "warm":
        for mode, its_files in files.items():
            set_cache(its_files, cache == "warm")
            times |= {
                f"{cache} {name}": time for name, time in measure(setting, mode, folder).items()
            }
    return times | measure(setting, "resumes", folder) | measure(setting, "steps", folder)


def report(setting: Setting) -> None:
    trials = [trial(setting) for _ in range(TRIALS)]
    times = {name: statistics.median(one[name] for one in trials) for name in trials[0]}
    print("| | Fermata | Beside | Target |\n|---|---|---|---|")

    def row(what: str, ours: float, peer: str, theirs: float, most: float, unit: str = "s") -> None:
        verdict = "met" if ours <= most else "missed"
        cells = f"{ours:.3f} {unit} | {peer}: {theirs:.3f} {unit} | {most:.3f} {unit}, {verdict}"
        print(f"| {what} | {cells} |")

    row("A stop", times["stop"], "The disk floor", times["floor"], 1.25 * times["floor"] + 0.1)
    stall = "The stall of a periodic save"
    row(stall, times["fermata"], "`async_save`", times["async_save"], times["async_save"])
    row(
        stall,
        times["fermata"],
        "`torch.save` and a sync",
        times["torch.save"],
        times["torch.save"] / 10,
    )
    for cache, source in ("cold", "the disk"), ("warm", "the page cache"):
        theirs = times[f"{cache} torch.load"]
        row(
            f"A verified load from {source}", times[f"{cache} load"], "`torch.load`", theirs, theirs
        )
    early = times["resume1"]
    row("A resume at 99% of a million samples", times["resume99"], "At 1%", early, early + 1)
    cases = ["on a `TensorDataset`", "with augmentation", "with augmentation in a worker"]
    for case, what in enumerate(cases):
        plain = 10 + 1e3 * times[f"plain{case}"]
        ours = 10 + 1e3 * times[f"step{case}"]
        row(f"A step of 10 ms, {what}", ours, "A plain loop", plain, 1.01 * plain, "ms")
