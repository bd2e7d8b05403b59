"""Measures training speed against the sgemm rate, and against Marian."""

import argparse
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from runs import MARIAN, Runs, multi30k_options, words_per_second

MFLOP_PER_WORD = {"tiny": 45, "base": 289}
TIMED_UPDATES = {"tiny": 100, "base": 20}


def report_speed(runs: Runs, build: Path, pymarian: str | None) -> None:
    print("| Model | sgemm, GFLOP/s | Words/s | Share of sgemm | Marian, words/s | Ratio |")
    print("|---|---|---|---|---|---|")
    for model, mflop in MFLOP_PER_WORD.items():
        sgemm = float(subprocess.check_output([build / "tests" / "sgemm_rate"]))
        ours = words_per_second([*runs.program, *runs.timed_run(model, TIMED_UPDATES[model])])
        peer = "not run | "
        if pymarian:
            options = shlex.join(runs.timed_run(model, TIMED_UPDATES[model]))
            marian = words_per_second([pymarian, "-c", MARIAN, options])
            peer = f"{marian:,.0f} | {ours / marian:.2f}"
        print(
            f"| {model} | {sgemm:.0f} | {ours:,.0f} | {ours * mflop / 1e3 / sgemm:.0%} | {peer} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with Multi30k's train.{en,de}.gz")
    parser.add_argument("--pymarian", metavar="PYTHON", help="a Python that has it, to compare")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    # In the build folder, since the temporary one may not be on a disk.
    with tempfile.TemporaryDirectory(dir=arguments.build) as work:
        program = arguments.build / "fermata"
        options = multi30k_options(program, arguments.data, Path(work))
        threads = str(len(os.sched_getaffinity(0)))
        runs = Runs([str(program)], [*options, "--cpu-threads", threads], Path(work))
        report_speed(runs, arguments.build, arguments.pymarian)


if __name__ == "__main__":
    main()
