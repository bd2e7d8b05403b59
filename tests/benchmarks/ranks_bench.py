"""Measures two ranks against one, the cost of keeping the order of sums, and a stop."""

import os
import random
import re
import signal
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from floor import disk_floor
from runs import LOG_LINE, STOPS, Runs, read_until, words_per_second
from setting import Setting

MPIRUN = [
    str(Path(__file__).resolve().parents[2] / "scripts/isolate"),
    *"mpirun --allow-run-as-root --mca btl self,vader --mca oob_tcp_if_include lo -np 2".split(),
]
ROUNDS = 5
UPDATES = 50
PARTS = 4
ORDER_ROUNDS = 9
ORDER_UPDATES = 10


def side_by_side(runs: Runs) -> float:
    """Returns the words a second of two independent runs, which is the most that ranks can do."""
    commands = []
    for name in "left", "right":
        (runs.work / name).mkdir(exist_ok=True)
        commands.append(
            [*runs.program, *replace(runs, work=runs.work / name).timed_run("tiny", UPDATES)]
        )
    with ThreadPoolExecutor() as pool:
        return sum(pool.map(words_per_second, commands))


def report_speed(runs: Runs) -> None:
    """The three take turns, since the machine's speed drifts."""

    def rate(launcher: list[str]) -> float:
        return words_per_second([*launcher, *runs.program, *runs.timed_run("tiny", UPDATES)])

    rounds = [(rate([]), rate(MPIRUN), side_by_side(runs)) for _ in range(ROUNDS)]
    print("| One thread each | Words/s | Ratio to one rank | Least | Most |\n|---|---|---|---|---|")
    for column, title in enumerate(("One rank", "Two ranks", "Two separate runs")):
        ratios = [rates[column] / rates[0] for rates in rounds]
        print(
            f"| {title} | {statistics.median(rates[column] for rates in rounds):,.0f} "
            f"| {statistics.median(ratios):.2f} | {min(ratios):.2f} | {max(ratios):.2f} |"
        )


def report_order(runs: Runs) -> None:
    """Many short runs take turns on the same batches, in an order that rotates."""
    print(f"| Speed of {PARTS} parts, as a ratio to | Ranks | Median | Least | Most |")
    print("|---|---|---|---|---|")
    for ranks, launcher in (1, []), (2, MPIRUN):
        splits = [["--batch-parts", str(PARTS)], ["--optimizer-delay", str(PARTS // ranks)], []]
        rates: list[list[float]] = [[] for _ in splits]
        for turn in range(ORDER_ROUNDS * len(splits)):
            which = (turn + turn // len(splits)) % len(splits)
            options = [*runs.timed_run("tiny", ORDER_UPDATES), *splits[which]]
            rates[which].append(words_per_second([*launcher, *runs.program, *options]))
        titles = "The same micro-batches, simply accumulated", "One micro-batch for each rank"
        for title, others in zip(titles, rates[1:], strict=True):
            ratios = [ours / other for ours, other in zip(rates[0], others, strict=True)]
            print(
                f"| {title} | {ranks} | {statistics.median(ratios):.3f} "
                f"| {min(ratios):.3f} | {max(ratios):.3f} |"
            )


def stop_once(runs: Runs, generator: random.Random) -> tuple[float, float, float]:
    """Signals rank 1. Returns the seconds of an update, to the end of both, and of the floor."""
    telling = ["sh", "-c", 'echo "rank $OMPI_COMM_WORLD_RANK is $$" >&2; exec "$@"', "sh"]
    command = [*MPIRUN, *telling, *runs.program, *runs.new_run("tiny"), "--disp-freq", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        log = read_until(process, LOG_LINE, times=8)
        ranks = [int(pid) for _, pid in sorted(re.findall(r"rank (\d) is (\d+)", log))]
        update = statistics.median(float(seconds) for seconds, _ in LOG_LINE.findall(log))
        time.sleep(generator.uniform(0, update))
        start = time.perf_counter()
        os.kill(ranks[1], signal.SIGTERM)
        while any(Path(f"/proc/{rank}/cwd").exists() for rank in ranks):
            time.sleep(0.002)
        seconds = time.perf_counter() - start
        process.communicate()
    if process.returncode != 143:
        raise RuntimeError(f"the exit status is {process.returncode}")
    size = sum(file.stat().st_size for file in (runs.work / "run").glob("*.npz"))
    return update, seconds, disk_floor(runs.work / "run", size)


def report_stop(runs: Runs, build: Path) -> None:
    generator = random.Random(1)
    stops = [stop_once(runs, generator) for _ in range(STOPS)]
    update, seconds, floor = map(statistics.median, zip(*stops, strict=True))
    print(f"From a SIGTERM to rank 1 until both have exited takes {seconds:.2f} s, against a")
    print(f"disk floor of {floor:.2f} s.", end=" ")
    vote, watch = map(float, subprocess.check_output([*MPIRUN, build / "tests/vote_cost"]).split())
    print(
        f"Agreeing on the stop costs {vote / update + watch:.1%} of a step of {update:.2f} s: "
        f"{vote * 1e6:.0f} µs for the vote,\nand {watch:.1%} of a core for the thread that polls."
    )


def report(setting: Setting) -> None:
    probe = [*MPIRUN, str(setting.build / "tests/vote_cost")]
    if subprocess.run(probe, stdout=subprocess.DEVNULL, check=False).returncode != 0:
        print("Not run: it needs Open MPI, and leave to make a network namespace.")
        return
    runs = setting.runs("ranks", threads=1)
    report_speed(runs)
    print()
    report_order(runs)
    print()
    report_stop(runs, setting.build)
