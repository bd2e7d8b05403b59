"""Measures the stops, stalls and loads of a host with a large state, beside their floors."""

import contextlib
import os
import random
import re
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from floor import LANES, disk_floor, seconds_to_write
from runs import make_empty
from setting import Setting

TRIALS = 5
GIGABYTES = (1, 4)
MEMORY = Path("/dev/shm")


def resident_bytes(group: int) -> int:
    children = Path(f"/proc/{group}/task/{group}/children").read_text().split()
    pages = (Path(f"/proc/{pid}/statm").read_text().split()[1] for pid in [group, *children])
    return sum(map(int, pages)) * os.sysconf("SC_PAGESIZE")


@dataclass
class Host:
    program: Path
    folder: Path
    size: int

    def seconds(self, mode: str, path: Path) -> float:
        return float(subprocess.check_output([self.program, mode, path, str(self.size)]))

    @contextlib.contextmanager
    def training(self, ranks: int = 1) -> Iterator[subprocess.Popen[str]]:
        """Starts a new run, and waits until it has prepared the memory for its snapshots."""
        store = make_empty(self.folder / "store")
        command = [str(word) for word in (self.program, "train", store, self.size, ranks)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                read_to(process, "training")
                while resident_bytes(process.pid) < 2 * self.size:
                    time.sleep(0.05)
                time.sleep(0.3)
                yield process
            finally:
                process.kill()

    def warm_memory(self) -> None:
        """A virtual machine hands idle memory back, and is then slow to fill tmpfs again."""
        for _ in range(3 if self.folder.is_relative_to(MEMORY) else 0):
            seconds_to_write(self.folder, self.size, LANES, direct=False)

    def stop(self, ranks: int = 1, number: int = signal.SIGTERM) -> float:
        with self.training(ranks) as process:
            self.warm_memory()
            return seconds_to_end(process, number)

    def save_twice_and_stop(self, delay: float) -> dict[str, float]:
        """The stop comes this long after a third save has been asked for."""
        with self.training() as process:
            stalls = []
            for _ in range(2):
                process.send_signal(signal.SIGUSR1)
                stalls.append(float(read_to(process, r"stall (\S+)")[1]))
                for file in (self.folder / "store").glob("0*/state0"):
                    file.unlink()  # Three copies of 4 GB wouldn't fit in memory beside the host.
            self.warm_memory()
            process.send_signal(signal.SIGUSR1)
            time.sleep(delay)
            overtaking = seconds_to_end(process, signal.SIGTERM)
        return {"first stall": stalls[0], "stall": stalls[1], "overtaking": overtaking}

    def trial(self, draw: random.Random) -> dict[str, float]:
        times = {"four ranks": self.stop(ranks=4), "stop": self.stop()}
        times["read"] = self.seconds("read", self.folder / "store/00000001/state0")
        times["load"] = self.seconds("load", self.folder / "store")
        times["kill"] = self.stop(number=signal.SIGKILL)
        self.warm_memory()
        times["floor"] = disk_floor(self.folder, self.size)
        times["copy"] = self.seconds("copy", self.folder)
        return times | self.save_twice_and_stop(draw.uniform(0.2, 0.9) * times["floor"])


def read_to(process: subprocess.Popen[str], pattern: str) -> re.Match[str]:
    for line in process.stdout or ():
        if "training waits" in line:
            raise RuntimeError(line)
        if found := re.match(pattern, line):
            return found
    raise RuntimeError(f"the host ended with {process.wait()}")


def seconds_to_end(process: subprocess.Popen[str], number: int) -> float:
    start = time.perf_counter()
    process.send_signal(number)
    if process.wait() not in (143, -signal.SIGKILL):
        raise RuntimeError(f"the host ended with {process.returncode}")
    return time.perf_counter() - start


def column(times: dict[str, float], on_disk: bool) -> dict[str, str]:
    def beside(name: str, floor: str, factor: float, more: float = 0) -> str:
        missed = "" if times[name] <= factor * times[floor] + more else ", missed"
        return f"{times[name]:.3f} ({times[name] / times[floor]:.2f}{missed})"

    stop, overtaking = ((1.1, 0.05), (1.25, 0.05)) if on_disk else ((1.5, times["kill"]),) * 2
    return {
        "*The floor*": f"{times['floor']:.3f}",
        "*SIGKILL*": f"{times['kill']:.3f}",
        "A stop": beside("stop", "floor", *stop),
        "A stop during a periodic save": beside("overtaking", "floor", *overtaking),
        "A stop of four ranks, beside that of one": beside("four ranks", "stop", 1),
        "*One copy in memory*": f"{times['copy']:.3f}",
        "The stall of the first periodic save": beside("first stall", "copy", 1.2),
        "The stall of a later one": beside("stall", "copy", 1.2),
        "*A bare read*": f"{times['read']:.3f}",
        "A verified load": beside("load", "read", 1.2),
    }


def report(setting: Setting) -> None:
    columns = {}
    for storage, parent in ("Disk", setting.work), ("tmpfs", MEMORY):
        for gigabytes in GIGABYTES:
            size = gigabytes * 10**9 // (4 * 4096) * (4 * 4096)
            with tempfile.TemporaryDirectory(dir=parent) as folder:
                host = Host(setting.build / "tests/saving_host", Path(folder), size)
                draw = random.Random(1)
                trials = [host.trial(draw) for _ in range(TRIALS)]
            medians = {name: statistics.median(one[name] for one in trials) for name in trials[0]}
            columns[f"{storage}, {gigabytes} GB"] = column(medians, storage == "Disk")
    print(f"| Seconds | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(cells[row] for cells in columns.values())} |")
