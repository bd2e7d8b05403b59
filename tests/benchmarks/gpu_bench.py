"""The measuring parts of scripts/gpu-check. Each fails if it misses a target."""

import argparse
import itertools
import random
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import gpu_learning
from gpu_cases import MODELS, options_for, write_corpus
from runs import LOG_LINE, STOPS, Runs, log_of, read_until, report_stops, require_bfloat16, speed_in

PEER = Path(__file__).with_name("gpu_peer.py")
CONFIG = "base"  # The options override this config's sizes.
STALL = re.compile(r"training waited ([\d.]+) ms")
LEAST_BLEU = 38.0  # The CPU's is about 40.


def train_for_a_second(process: subprocess.Popen[str]) -> None:
    """Gives the last save the time to remove the oldest checkpoint."""
    read_until(process, LOG_LINE)
    until = time.perf_counter() + 1
    while time.perf_counter() < until:
        read_until(process, LOG_LINE)


class Speed(NamedTuple):
    rate: float  # Target words a second.
    memory: float  # GiB.


@dataclass
class Bench:
    program: list[str]
    profiler: list[str]
    model: str
    work: Path
    emulated: bool
    brief: bool

    def runs(self, words: int) -> Runs:
        return Runs(self.program, options_for(self.work, MODELS[self.model], words), self.work)

    def profile(self, words: int) -> str:
        """Returns the profile of one epoch, or for 100 steps if that is less."""
        command = [*self.profiler, *self.runs(words).new_run(CONFIG), "--after", "100u"]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        if run.returncode != 0:
            raise RuntimeError(f"the exit status is {run.returncode}, after:\n{run.stderr}")
        require_bfloat16(run.stderr)
        return run.stdout

    def peer(self, words: int, kind: str) -> Speed | None:
        device = "cpu" if self.emulated else "cuda"
        command = [sys.executable, str(PEER), str(self.work), self.model, str(words), device]
        command += ["--compile"] if kind == "compiled" else []
        run = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        return Speed(*map(float, run.stdout.split())) if run.returncode == 0 else None

    def speed(self, batches: list[int]) -> list[str]:
        """Returns the missed targets. The main rows come first, in case time runs out."""
        print("| Batch | Trainer | Words/s | Fermata's ratio | GiB |\n|---|---|---|---|---|")
        ours, missed, log = {}, [], ""
        for words in batches:
            period = 2 if self.emulated else 70 if words > 10_000 else 200
            log = log_of([*self.program, *self.runs(words).timed_run(CONFIG, 5 * period)])
            require_bfloat16(log)
            rate, seconds = speed_in(log)
            step = 1e3 * seconds / (5 * period)
            [memory] = map(float, re.findall(r"([\d.]+) GiB", self.profile(words)))
            [waiting] = re.findall(r"waited for batches ([\d.]+%)", log)
            ours[words] = Speed(rate, memory)
            name = f"Fermata: {step:.2f} ms a step, {waiting} waiting for data"
            print(f"| {self.model}, {words:,} | {name} | {rate:,.0f} | | {memory:.2f} |")
            if (self.model, words) == ("base", 25_000) and step > 25:
                missed.append("25 ms a step")

        failed = []
        for kind, words in itertools.product(("compiled", "eager"), batches):
            row, theirs = f"| {self.model}, {words:,} | PyTorch, {kind}", self.peer(words, kind)
            if theirs is None:
                print(f"{row} | failed | | |")
                failed.append(f"{kind} PyTorch's figure at {words:,} words")
                continue
            ratio = ours[words].rate / theirs.rate
            print(f"{row} | {theirs.rate:,.0f} | {ratio:.2f} | {theirs.memory:.2f} |")
            if kind == "compiled" and ratio < 1.5:
                missed.append(f"1.5 times compiled PyTorch's speed at {words:,} words")
            if ours[words].memory > theirs.memory:
                missed.append(f"no more memory than {kind} PyTorch at {words:,} words")
        if re.search(r"Using GPU 0 \(.*H[12]00", log):
            return failed + missed
        print("The targets are for an H100, and so aren't checked.")
        return failed

    def stop(self, words: int) -> list[str]:
        runs = self.runs(words)
        stops = 2 if self.brief else STOPS
        stop = report_stops(runs, [CONFIG], stops)[CONFIG]
        restarts = [self.restart(runs) for _ in range(1 if self.brief else 3)]
        print(f"From a restart to the end of its first update: {statistics.median(restarts):.2f} s")
        kill, stalls = self.stall_and_kill(runs, stops)
        stall = statistics.median(stalls)
        print(f"A periodic save stalls training for {stall:.1f} ms, at worst {max(stalls):.1f} ms")
        print(f"SIGKILL takes {kill:.3f} s")
        targets = {
            "a stop within 1.1 x the floor + what SIGKILL takes": stop.to_exit
            <= 1.1 * stop.floor + kill,
            "a stall of under 10 ms": stall < 10,
        }
        return [target for target, met in targets.items() if not (met or self.emulated)]

    def stall_and_kill(self, runs: Runs, saves: int) -> tuple[float, list[float]]:
        """Returns the seconds that a kill takes, and the milliseconds that each save stalls."""
        command = [*self.program, *runs.new_run(CONFIG), "--disp-freq", "1"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            stalls: list[float] = []
            for _ in range(saves):
                train_for_a_second(process)
                process.send_signal(signal.SIGUSR1)
                stalls += map(float, STALL.findall(read_until(process, STALL)))
            train_for_a_second(process)
            start = time.perf_counter()
            process.kill()
            process.wait()
            return time.perf_counter() - start, stalls

    def restart(self, runs: Runs) -> float:
        runs.stop_once(CONFIG, random.Random(1))
        command = [*self.program, *runs.same_run(CONFIG), "--disp-freq", "1"]
        start = time.perf_counter()
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            log = read_until(process, LOG_LINE)
            seconds = time.perf_counter() - start
            process.kill()
        require_bfloat16(log)
        if "Resuming" not in log:
            raise RuntimeError(f"the run did not resume:\n{log}")
        return seconds

    def bleu(self, multi30k: Path) -> list[str]:
        options = ["--after", "6e"] if self.brief else []
        if self.emulated:
            options = "--enc-depth 1 --dec-depth 1 --dim-vocabs 500 500 --after 60u".split()
            options += "--mini-batch-words 50 --beam-size 1".split()
        lines = 2 if self.emulated else None
        bleu, same = gpu_learning.report(
            self.program, multi30k, self.work, options, lines, 6 if self.brief else 20
        )
        targets = {
            "the same bits under preemption": same,
            f"a BLEU of {LEAST_BLEU}": bleu >= LEAST_BLEU or self.brief or self.emulated,
        }
        return [target for target, met in targets.items() if not met]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "profile", "stop", "bleu"])
    parser.add_argument("build", type=Path, help="the build folder, where the runs' files go too")
    parser.add_argument("--model", choices=MODELS, default="base")
    parser.add_argument("--words", type=int, nargs="+", default=[25_000], help="in a batch")
    parser.add_argument("--multi30k", type=Path, help="for the part bleu")
    parser.add_argument("--libraries", required=True, help="LD_LIBRARY_PATH, but not PyTorch's")
    parser.add_argument("--brief", action="store_true", help="fewer stops and epochs")
    parser.add_argument("--emulated", action="store_true", help="a toy model, to try this script")
    arguments = parser.parse_args()
    emulated, build = arguments.emulated, arguments.build
    launcher = ["env", f"LD_LIBRARY_PATH={arguments.libraries}"]
    program = "tests/fermata_emulated" if emulated else "fermata"
    profiler = "tests/gpu_profile_emulated" if emulated else "tests/gpu_profile"

    missed = []
    with tempfile.TemporaryDirectory(dir=build) as folder:
        commands = [*launcher, str(build / program)], [*launcher, str(build / profiler)]
        model = "toy" if emulated else arguments.model
        bench = Bench(*commands, model, Path(folder), emulated, arguments.brief)
        batches = [150] if emulated else arguments.words
        if arguments.part != "bleu":
            write_corpus(bench.work, MODELS[model])
        match arguments.part:
            case "speed":
                missed = bench.speed(batches)
            case "stop":
                missed = bench.stop(batches[0])
            case "bleu":
                missed = bench.bleu(arguments.multi30k.absolute())
            case _:
                for words in batches:
                    print(f"\n{model} at {words:,} words\n\n{bench.profile(words)}")
    if missed:
        sys.exit("Missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
