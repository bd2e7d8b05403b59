"""Measures the time to stop in each phase."""

import random
import signal
import statistics
from dataclasses import replace

from floor import disk_floor
from phases import PATIENCE, PHASES, Phase, Trainer
from setting import Setting
from stop_plot import Row, plot

TRIALS = 3


def measure(phase: Phase, ours: Trainer, peer: Trainer | None, size: int) -> Row:
    draw = random.Random(1)
    times, floors = [], []
    disk = disk_floor(ours.empty_folder(), size) if phase.unit == "floor" else 0
    for _ in range(TRIALS):
        times.append(ours.stop_within(phase, signal.SIGTERM, draw, disk).seconds)
        if phase.saves:
            floors.append(disk_floor(ours.work / "run", size))
        else:
            floors.append(ours.stop_within(phase, signal.SIGKILL, draw, disk).seconds)
    row = Row(phase.name, statistics.median(times), max(times), statistics.median(floors))
    if not peer or not phase.saves:
        return row
    seconds, status, _ = peer.stop_within(phase, signal.SIGTERM, draw, disk)
    end = "killed" if seconds >= PATIENCE else "crashes" if status < 0 else "exits"
    return row._replace(marian=seconds, marians_end=end)


def checkpoint_size(trainer: Trainer) -> int:
    folder = trainer.empty_folder()
    trainer.run("--after 1u")
    return sum(file.stat().st_size for file in folder.glob("*.npz"))


def aim(phase: Phase, floor: float) -> float:
    if not phase.saves:
        return floor + 0.1
    return (1.25 if phase.unit == "floor" else 1.1) * floor + 0.05


def cells(phase: Phase, row: Row) -> str:
    marian = f"{row.marian:.1f}" if row.marians_end == "exits" else row.marians_end
    missed = "" if row.ours <= aim(phase, row.floor) else " (missed)"
    return f"{row.ours:.3f}{missed} | {row.floor:.3f} | {marian}"


def report(setting: Setting) -> None:
    script = setting.text / "sleep.sh"
    script.write_text("#!/bin/sh\necho asleep >&2\nsleep 60\necho 1\n")
    script.chmod(0o755)
    rows, heads = {}, []
    for model in "tiny", "base":
        ours = Trainer(setting.program, setting.text, model)
        peer = replace(ours, pymarian=setting.pymarian) if setting.pymarian else None
        size = checkpoint_size(ours)
        heads.append(f"{model.capitalize()}, {size / 1e6:.0f} MB | Floor | Marian")
        rows[model] = [measure(phase, ours, peer, size) for phase in PHASES]

    print(f"| Seconds, in the phase | {' | '.join(heads)} |\n{'|---' * 7}|")
    for phase, *both in zip(PHASES, *rows.values(), strict=True):
        title = phase.name[0].upper() + phase.name[1:]
        print(f"| {title} | {' | '.join(cells(phase, row) for row in both)} |")
    worst = max(row.worst for some in rows.values() for row in some)
    print(f"\nThe slowest single stop took {worst:.2f} s.")
    plot(rows, setting.plots / "time-to-stop.svg")
