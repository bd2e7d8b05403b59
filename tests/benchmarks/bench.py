"""Runs the benchmarks one after another, and prints their tables."""

import argparse
import contextlib
import importlib.util
import io
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import data_bench
import decode_bench
import distillation_bench
import learning_bench
import long_runs
import mirror_bench
import python_bench
import ranks_bench
import recipe_bench
import saving_bench
import speed_bench
import stop_bench
from manual import DOCS, put_section
from setting import SIDES, THREADS, Setting

PARTS: dict[str, Callable[[Setting], None]] = {
    "speed": speed_bench.report_speed,
    "memory": speed_bench.report_memory,
    "libraries": speed_bench.report_libraries,
    "decoding": decode_bench.report,
    "prefetch": speed_bench.report_prefetch,
    "learning": learning_bench.report,
    "distillation": distillation_bench.report,
    "student": recipe_bench.report_student,
    "stream": recipe_bench.report_stream,
    "ranks": ranks_bench.report,
    "stop": stop_bench.report,
    "engine": saving_bench.report,
    "python": python_bench.report,
    "mirror": mirror_bench.report,
    "save": long_runs.report_saves,
    "slots": long_runs.report_slots,
    "drill": long_runs.report_drill,
    "resume": data_bench.report,
}


PROCESSOR = Path("/proc/cpuinfo").read_text()
VECTORS = "AVX-512" if "avx512bw" in PROCESSOR else "AVX2" if "avx2" in PROCESSOR else ""


def describe_machine() -> str:
    name = re.search(r"model name\s*: (.*)", PROCESSOR)
    return f"{THREADS} cores of {name[1] if name else 'an unnamed processor'}, {VECTORS}".strip(
        ", "
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("data", type=Path, help="Multi30k, as docs/benchmarks.md describes")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=PARTS,
        default=[*PARTS],
        metavar="PART",
        help=f"of these: {', '.join(PARTS)}",
    )
    parser.add_argument("--write", action="store_true", help="put the tables and plots in docs/")
    parser.add_argument("--no-marian", action="store_true", help="leave Marian out")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for folder in "", "tok":
        for name in "train", "val", "test_2016_flickr":
            for side in SIDES:
                if not (file := arguments.data / folder / f"{name}.{side}.gz").is_file():
                    parser.error(f"{file} is missing")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    if VECTORS:  # By default, OpenBLAS uses slow kernels on a processor that it doesn't know.
        os.environ.setdefault("OPENBLAS_CORETYPE", "Haswell" if VECTORS == "AVX2" else "SkylakeX")
    has_marian = not arguments.no_marian and importlib.util.find_spec("pymarian")
    # The files go in the build folder, since the system's temporary folder may not be on a disk.
    with tempfile.TemporaryDirectory(dir=arguments.build) as work:
        setting = Setting(
            build=arguments.build,
            data=arguments.data.absolute(),
            work=Path(work),
            plots=DOCS if arguments.write else arguments.build,
            pymarian=sys.executable if has_marian else None,
        )
        for part in arguments.only:
            print(f"\n## {part}\n", flush=True)
            with contextlib.redirect_stdout(io.StringIO()) as output:
                PARTS[part](setting)
            section = f"{output.getvalue().strip()}\n\n<sub>{describe_machine()}</sub>"
            print(section, flush=True)
            if arguments.write:
                put_section(DOCS / "benchmarks.md", part, section)


if __name__ == "__main__":
    main()
