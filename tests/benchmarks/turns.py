"""Lets programs take turns at the machine, so that changes in its speed affect all equally."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import time

TURN_SECONDS = 1.0
WORK_SO_FAR = re.compile(r" after ([\d,]+)")


class Runner:
    """A program that logs its work so far, and a clock that runs only while it may."""

    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0)
        self.signal(signal.SIGSTOP)
        self.seconds = 0.0
        self.origin: float | None = None  # During a turn, its clock counts from this moment.
        self.log: list[str] = []
        self.marks: list[tuple[float, int]] = []
        self.reader = threading.Thread(target=self.read)
        self.reader.start()

    def signal(self, number: int) -> None:
        os.killpg(self.process.pid, number)

    def read(self) -> None:
        for line in self.process.stderr or ():
            self.log.append(line)
            if found := WORK_SO_FAR.search(line):
                origin = self.origin
                moment = self.seconds if origin is None else time.perf_counter() - origin
                self.marks.append((moment, int(found[1].replace(",", ""))))

    def take_turn(self) -> None:
        self.origin = origin = time.perf_counter() - self.seconds
        self.signal(signal.SIGCONT)
        time.sleep(TURN_SECONDS)
        self.signal(signal.SIGSTOP)
        self.seconds, self.origin = time.perf_counter() - origin, None
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.process.args!r} has ended:\n{''.join(self.log)}")

    def rate_since(self, seconds: float, cycle: int) -> float:
        marks = [mark for mark in self.marks if mark[0] >= seconds][::cycle]
        (start, before), (end, after) = marks[0], marks[-1]
        return (after - before) / (end - start)

    def has_cycled_since(self, seconds: float, cycle: int) -> bool:
        return len(self.marks) > cycle and self.marks[-1 - cycle][0] >= seconds

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self.signal(signal.SIGKILL)
        self.reader.join()
        self.process.wait()


def race(commands: dict[str, list[str]], cycle: int, turns: int) -> dict[str, float]:
    """Returns each one's work a second, in so many turns.

    The work repeats every `cycle` lines of a log. The first warms up, and only whole ones count.
    """
    with contextlib.ExitStack() as stack:
        runners = {
            name: stack.enter_context(contextlib.closing(Runner(command)))
            for name, command in commands.items()
        }
        for runner in runners.values():
            while len(runner.marks) < cycle:
                runner.take_turn()
        starts = {name: runner.seconds for name, runner in runners.items()}
        for _ in range(turns):
            for runner in runners.values():
                runner.take_turn()
        for name, runner in runners.items():
            while not runner.has_cycled_since(starts[name], cycle):
                runner.take_turn()
        return {name: runner.rate_since(starts[name], cycle) for name, runner in runners.items()}
