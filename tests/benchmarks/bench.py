"""Measures training speed against the sgemm rate, and the time to stop against the disk floor."""

import argparse
import gzip
import os
import random
import re
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
MFLOP_PER_WORD = {"tiny": 45, "base": 289}
TIMED_UPDATES = {"tiny": 100, "base": 20}
STOPS = 7
LOG_LINE = re.compile(r"Time ([\d.]+)s : ([\d.]+) words/s")


@dataclass
class Bench:
    build: Path
    data: Path
    work: Path

    def make_vocabulary(self) -> None:
        text = self.work / "both.txt"
        text.write_bytes(b"".join(gzip.decompress(file.read_bytes()) for file in self.corpus()))
        options = "--vocab_size=8000 --eos_id=0 --unk_id=1 --bos_id=-1 --minloglevel=2".split()
        command = ["spm_train", "--input=both.txt", "--model_prefix=vocab", *options]
        subprocess.run(command, cwd=self.work, check=True)
        (self.work / "vocab.model").rename(self.work / "vocab.spm")

    def corpus(self) -> list[Path]:
        return [self.data / "train.en.gz", self.data / "train.de.gz"]

    def new_run(self, model: str) -> list[str]:
        """The options of a run in an empty folder."""
        folder = self.work / "run"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        vocabulary = self.work / "vocab.spm"
        options = ["-c", CONFIGS / f"{model}.yml", "-t", *self.corpus(), "-m", folder / "model.npz"]
        options += ["-v", vocabulary, vocabulary, "--seed", "1", "--sync-sgd"]
        return [*map(str, options), "--cpu-threads", str(len(os.sched_getaffinity(0)))]

    def sgemm_rate(self) -> float:
        return float(subprocess.check_output([self.build / "tests" / "sgemm_rate"]))

    def words_per_second(self, model: str, pymarian: str | None = None) -> float:
        period = TIMED_UPDATES[model] // 5
        options = [*self.new_run(model), "--disp-freq", str(period), "--after", f"{6 * period}u"]
        command = [str(self.build / "fermata"), *options]
        if pymarian:
            program = "import pymarian, sys; pymarian.Trainer(sys.argv[1]).train()"
            command = [pymarian, "-c", program, shlex.join(options)]
        log = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=True).stderr
        # The first period warms up.
        periods = [(float(seconds), float(rate)) for seconds, rate in LOG_LINE.findall(log)[1:]]
        return sum(seconds * rate for seconds, rate in periods) / sum(s for s, _ in periods)

    def stop_once(self, model: str, generator: random.Random) -> tuple[float, float, int]:
        """Sends SIGTERM within an update. Gives the seconds of that update's predecessor, the
        seconds to exit, and the bytes saved."""
        command = [str(self.build / "fermata"), *self.new_run(model), "--disp-freq", "1"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr is not None
            updates = filter(None, map(LOG_LINE.search, process.stderr))
            next(updates)
            update_seconds = float(next(updates)[1])
            time.sleep(generator.uniform(0.1, 0.6) * update_seconds)
            start = time.perf_counter()
            process.terminate()
            status = process.wait()
            seconds = time.perf_counter() - start
        if status != 143:
            raise RuntimeError(f"the exit status is {status}")
        saved = sum(file.stat().st_size for file in (self.work / "run").glob("*.npz"))
        return update_seconds, seconds, saved

    def disk_floor(self, size: int) -> float:
        block = os.urandom(1 << 20)
        file = self.work / "run" / "floor"
        start = time.perf_counter()
        with file.open("wb") as out:
            for offset in range(0, size, len(block)):
                out.write(block[: size - offset])
            out.flush()
            os.fsync(out.fileno())
        return time.perf_counter() - start


def report_speed(bench: Bench, pymarian: str | None) -> None:
    print("| Model | sgemm, GFLOP/s | Words/s | Share of sgemm | Marian, words/s | Ratio |")
    print("|---|---|---|---|---|---|")
    for model, mflop in MFLOP_PER_WORD.items():
        sgemm = bench.sgemm_rate()
        ours = bench.words_per_second(model)
        peer = "not run | "
        if pymarian:
            marian = bench.words_per_second(model, pymarian)
            peer = f"{marian:,.0f} | {ours / marian:.2f}"
        print(
            f"| {model} | {sgemm:.0f} | {ours:,.0f} | {ours * mflop / 1e3 / sgemm:.0%} | {peer} |"
        )


def report_stops(bench: Bench) -> None:
    print("| Model | Checkpoint | An update | To exit, median | Worst | Disk floor | Ratio |")
    print("|---|---|---|---|---|---|---|")
    generator = random.Random(1)
    for model in MFLOP_PER_WORD:
        updates, stops, floors = [], [], []
        for _ in range(STOPS):
            update, stop, size = bench.stop_once(model, generator)
            updates.append(update)
            stops.append(stop)
            floors.append(bench.disk_floor(size))
        update, stop, floor = map(statistics.median, (updates, stops, floors))
        print(
            f"| {model} | {size / 1e6:.0f} MB | {update:.2f} s | {stop:.2f} s | {max(stops):.2f} s "
            f"| {floor:.2f} s | {stop / floor:.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with Multi30k's train.{en,de}.gz")
    parser.add_argument("--pymarian", metavar="PYTHON", help="a Python that has it, to compare")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    # In the build folder, since the temporary one may not be on a disk.
    with tempfile.TemporaryDirectory(dir=arguments.build) as work:
        bench = Bench(arguments.build, arguments.data, Path(work))
        bench.make_vocabulary()
        report_speed(bench, arguments.pymarian)
        print()
        report_stops(bench)


if __name__ == "__main__":
    main()
