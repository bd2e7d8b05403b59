"""Measures the time to stop in each phase, the cost of saves, and work in short slots."""

import argparse
import gzip
import random
import signal
import statistics
import subprocess
import tempfile
from pathlib import Path

from long_runs import report_drill, report_saves, report_slots
from phases import PATIENCE, PHASES, Phase, Trainer
from runs import disk_floor
from stop_plot import Row, plot

TRIALS = 5
LARGE_LINES = 1_100_000


def write_text(data: Path, work: Path, program: Path) -> None:
    large = {}
    for side in ("en", "de"):
        for part in ("val", "train"):
            text = gzip.decompress((data / f"{part}.{side}.gz").read_bytes()).replace(b"\t", b" ")
            (work / f"{part}.{side}").write_bytes(text)
        large[side] = random.Random(1).choices(text.splitlines(), k=LARGE_LINES)
        (work / f"large.{side}").write_bytes(b"\n".join([*large[side], b""]))
    pairs = zip(large["en"], large["de"], strict=True)
    (work / "large.tsv").write_bytes(b"".join(b"%s\t%s\n" % pair for pair in pairs))
    (work / "sleep.sh").write_text("#!/bin/sh\necho asleep >&2\nsleep 60\necho 1\n")
    (work / "sleep.sh").chmod(0o755)
    vocab = "vocab -i train.en train.de -o vocab.spm --max-size 8000 --quiet"
    subprocess.run([program, *vocab.split()], cwd=work, check=True)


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
    if not peer or not phase.in_marian:
        return row
    seconds, status, _ = peer.stop_within(phase, signal.SIGTERM, draw, disk)
    end = "killed" if seconds >= PATIENCE else "crashes" if status < 0 else "exits"
    return row._replace(marian=seconds, marians_end=end)


def report_phases(ours: Trainer, peer: Trainer | None, wanted: list[str]) -> list[Row]:
    folder = ours.empty_folder()
    ours.run("--after 1u")
    size = sum(file.stat().st_size for file in folder.glob("*.npz"))
    print(f"\n| {ours.model}, {size / 1e6:.0f} MB | Median | Worst | Floor | Bound | Marian |")
    print("|---|---|---|---|---|---|")
    rows = []
    for phase in PHASES:
        if wanted and not any(word in phase.name for word in wanted):
            continue
        rows.append(row := measure(phase, ours, peer, size))
        bound = (2 if phase.unit == "floor" else 1.25 if phase.saves else 1) * row.floor + 0.1
        marian = f"{row.marian:.1f}" if row.marians_end == "exits" else row.marians_end
        print(
            f"| {row.phase} | {row.ours:.3f} | {row.worst:.3f} | {row.floor:.3f} "
            f"| {bound:.3f}{'' if row.ours <= bound else ', missed'} | {marian} |",
            flush=True,
        )
    return rows


def main() -> None:
    parts = ["phases", "saves", "slots", "drill"]
    parser = argparse.ArgumentParser(prog="scripts/bench-stop", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with Multi30k's {train,val}.{en,de}.gz")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--phases", nargs="+", metavar="WORD", default=[], help="only those with it in their name"
    )
    parser.add_argument("--pymarian", metavar="PYTHON", help="a Python that has it, to compare")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    program = arguments.build / "fermata"
    pymarian = arguments.pymarian
    if pymarian and "/" in pymarian:
        pymarian = str(Path(pymarian).absolute())
    # In the build folder, since the temporary one may not be on a disk.
    with tempfile.TemporaryDirectory(dir=arguments.build) as folder:
        work = Path(folder)
        write_text(arguments.data, work, program)
        rows = {}
        for model in ("tiny", "base") if "phases" in arguments.only else ():
            peer = Trainer(program, work, model, pymarian) if pymarian else None
            rows[model] = report_phases(Trainer(program, work, model), peer, arguments.phases)
        if rows and arguments.plot:
            plot(rows, arguments.plot)
        if "saves" in arguments.only:
            report_saves(Trainer(program, work, "base"))
        if "slots" in arguments.only:
            report_slots(Trainer(program, work, "tiny"))
        if "drill" in arguments.only:
            report_drill(Trainer(program, work, "tiny"))


if __name__ == "__main__":
    main()
