"""Brings a trainer into one phase of its work, and times a stop there."""

import contextlib
import fcntl
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from runs import CONFIGS, MARIAN, make_empty
from setting import THREADS

PATIENCE = 20.0
LARGE = "-t large.en large.de "
MILLION = "--maxi-batch 15625 "
STREAM = "--tsv -t stdin --no-restore-corpus "
BLEU = "--valid-sets val.en val.de --valid-metrics bleu --beam-size 4 --quiet-translation "
SCRIPT = "--valid-sets val.en val.de --valid-metrics valid-script --valid-script-path ./sleep.sh "


@dataclass(frozen=True)
class Phase:
    name: str
    options: str
    after: str  # The delay starts at this log line.
    delay: tuple[float, float]  # The delay is drawn from this range, in `unit`.
    before: str = ""  # This log line shows that the signal came too late.
    unit: str = "seconds"  # It may also be the time of the last "update", or of the disk "floor".
    setting: str = ""  # This may be "resumed", "prepared", "locked" or "unread".
    feed: str = ""  # This command writes the trainer's standard input.
    saves: bool = True  # Marian is measured only in the phases where a stop saves.


PHASES = [
    Phase("start-up", "", "Using the CPU", (0, 0.03), "Using seed", saves=False),
    Phase(
        "loading a checkpoint",
        "",
        "Resuming",
        (0, 0.02),
        "Using seed",
        setting="resumed",
        saves=False,
    ),
    Phase(
        "building a vocabulary",
        "-v run/v.spm run/v.spm --dim-vocabs 8000",
        "Building",
        (0.1, 1),
        "Preparing",
        saves=False,
    ),
    Phase("preparing", LARGE, "Preparing", (0.2, 2), "Using seed", saves=False),
    Phase("waiting for a lock", "", "Waiting for another", (0, 0.1), setting="locked", saves=False),
    Phase(
        "shuffling", LARGE + MILLION, "Training started", (0, 0.05), "Up. 1 ", setting="prepared"
    ),
    Phase(
        "filling a window of 1M",
        STREAM + MILLION,
        "Training started",
        (0.5, 2),
        "Up. 1 ",
        feed="cat large.tsv",
    ),
    Phase("forward", "", "Up. 2 ", (0.05, 0.25), "Up. 3 ", "update"),
    Phase("backward", "", "Up. 2 ", (0.45, 0.8), "Up. 3 ", "update"),
    Phase("validating", BLEU + "--valid-freq 1", "Up. 1 ", (0.3, 1.5), "[valid]"),
    Phase("a validation script", SCRIPT + "--valid-freq 1", "asleep", (0, 0.1)),
    Phase(
        "a periodic save", "--save-freq 1 --overwrite false", "Up. 3 ", (0, 1), "Up. 5 ", "floor"
    ),
    Phase(
        "a silent stream",
        STREAM + "--maxi-batch 1",
        "Up. 1 ",
        (0.1, 0.3),
        feed="head -n 100 large.tsv; exec sleep 1000",
    ),
    Phase(
        "a flooding stream", STREAM, "Up. 2 ", (0.1, 0.8), "Up. 4 ", "update", feed="cat large.tsv"
    ),
    Phase("an unread log pipe", "", "Up. 2 ", (2, 2.5), unit="update", setting="unread"),
]


class Trial(NamedTuple):
    seconds: float  # This is the time to the exit, or `PATIENCE` if it had to be killed.
    status: int
    log: str


class Log:
    """A pipe for a program's log, which is read until `clog`."""

    def __init__(self) -> None:
        self.source, self.sink = os.pipe()
        self.lines: list[tuple[float, str]] = []
        self.reader = threading.Thread(target=self.read)
        self.reader.start()

    def read(self) -> None:
        with open(self.source, errors="replace", closefd=False) as pipe:
            for line in iter(pipe.readline, "\0\n"):
                self.lines.append((time.perf_counter(), line))

    def times_of(self, text: str) -> list[float]:
        return [moment for moment, line in list(self.lines) if text in line]

    def end(self) -> None:
        if self.reader.is_alive():
            os.write(self.sink, b"\n\0\n")
            self.reader.join()

    def clog(self) -> None:
        self.end()
        os.write(self.sink, b"." * fcntl.fcntl(self.sink, fcntl.F_GETPIPE_SZ))

    def close(self) -> None:
        self.end()
        os.close(self.source)
        os.close(self.sink)

    def __str__(self) -> str:
        return "".join(line for _, line in self.lines)


@contextlib.contextmanager
def started(command: list[str], work: Path, **streams: int) -> Iterator[subprocess.Popen[bytes]]:
    """Starts the command in its own process group, which is killed when the block ends."""
    options: dict[str, Any] = {"cwd": work, "start_new_session": True, **streams}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@dataclass
class Trainer:
    program: Path
    work: Path  # This folder has the text and the vocabulary.
    model: str
    pymarian: str | None = None  # If this Python is given, it runs Marian instead of Fermata.

    def command(self, options: str, folder: str = "run") -> list[str]:
        given = shlex.split(options)
        defaults = {
            "-t": "train.en train.de",
            "-v": "vocab.spm vocab.spm",
            # Without sorting, all updates take a similar time.
            "--maxi-batch-sort": "trg" if MILLION in options else "none",
            "--disp-freq": "1",
            "--cpu-threads": str(THREADS),
        }
        words = ["-c", str(CONFIGS / f"{self.model}.yml"), "-m", f"{folder}/model.npz"]
        words += ["--seed", "1", "--sync-sgd", *given]
        for name, values in defaults.items():
            words += [] if name in given else [name, *values.split()]
        if self.pymarian:
            words += ["--shuffle", "batches"] if "stdin" in words else []  # It takes no other.
            return [self.pymarian, "-c", MARIAN, shlex.join([*words, "--tempdir", "run"])]
        return [str(self.program), *words]

    def empty_folder(self) -> Path:
        return make_empty(self.work / "run")

    def run(self, options: str) -> None:
        subprocess.run(self.command(options + " --quiet"), cwd=self.work, check=True)

    def arrange(self, phase: Phase, stack: contextlib.ExitStack) -> int:
        """Sets up the files for the phase, and returns the trainer's standard input."""
        folder = self.empty_folder()
        if phase.setting == "resumed":
            self.run("--after 1u")
        elif phase.setting == "prepared" and not self.pymarian:
            if not (self.work / "prepared").exists():
                self.run(phase.options + " --after 1u")
                (folder / "model.npz.corpus").rename(self.work / "prepared")
                self.empty_folder()
            shutil.copytree(self.work / "prepared", folder / "model.npz.corpus")
        elif phase.setting == "locked":
            (folder / "model.npz.checkpoints").mkdir()
            lock = stack.enter_context((folder / "model.npz.checkpoints/lock").open("w"))
            fcntl.lockf(lock, fcntl.LOCK_EX)
        os.sync()
        feed = started(["sh", "-c", phase.feed], self.work, stdout=subprocess.PIPE)
        pipe = stack.enter_context(feed).stdout
        assert pipe is not None
        return pipe.fileno()

    def stop_in(self, phase: Phase, number: int, draw: random.Random, floor: float) -> Trial:
        with contextlib.ExitStack() as stack:
            stdin = self.arrange(phase, stack)
            log = stack.enter_context(contextlib.closing(Log()))
            process = stack.enter_context(
                started(self.command(phase.options), self.work, stdin=stdin, stderr=log.sink)
            )
            while not log.times_of(phase.after):
                if process.poll() is not None:
                    raise RuntimeError(f"the run ended before '{phase.name}':\n{log}")
                time.sleep(0.002)
            if phase.setting == "unread":
                log.clog()
            unit = floor if phase.unit == "floor" else 1
            if phase.unit == "update":
                updates = log.times_of(" : Up. ")
                unit = updates[-1] - updates[-2]
            time.sleep(draw.uniform(*phase.delay) * unit)
            sent = time.perf_counter()
            process.send_signal(number)
            killer = threading.Timer(PATIENCE, process.kill)
            killer.start()
            status = process.wait()
            seconds = min(time.perf_counter() - sent, PATIENCE)
            killer.cancel()
            log.end()
            return Trial(seconds, status, str(log))

    def stop_within(self, phase: Phase, number: int, draw: random.Random, floor: float) -> Trial:
        """Tries again if the phase had passed, and checks Fermata's status and last line."""
        for _ in range(10):
            trial = self.stop_in(phase, number, draw, floor)
            if self.pymarian:
                return trial
            if phase.before and phase.before in trial.log:
                continue
            said = phase.setting == "unread" or re.search(
                r"with update \d+ saved" if phase.saves else "with nothing new", trial.log
            )
            if number == signal.SIGTERM and (trial.status != 143 or not said):
                raise RuntimeError(f"'{phase.name}' ended with {trial.status}:\n{trial.log}")
            return trial
        raise RuntimeError(f"no signal landed in '{phase.name}'")
