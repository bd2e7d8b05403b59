"""Holds the program, the data and the folders that every part of the benchmarks uses."""

import functools
import gzip
import os
import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from runs import Runs

THREADS = len(os.sched_getaffinity(0))
SIDES = ("en", "de")
LARGE_LINES = 1_100_000


@dataclass
class Setting:
    build: Path
    data: Path  # This folder has Multi30k, with its tokenised form in tok/.
    work: Path
    plots: Path
    pymarian: str | None  # This is the path of a Python that has pymarian.

    @property
    def program(self) -> Path:
        return self.build / "fermata"

    def lines(self, name: str) -> list[bytes]:
        return gzip.decompress((self.data / f"{name}.gz").read_bytes()).splitlines(True)

    @functools.cached_property
    def text(self) -> Path:
        """A folder with {train,val,large}.{en,de}, large.tsv and a joint vocab.spm of 8,000."""
        large = {}
        for side in SIDES:
            for part in ("val", "train"):
                lines = [line.replace(b"\t", b" ") for line in self.lines(f"{part}.{side}")]
                (self.work / f"{part}.{side}").write_bytes(b"".join(lines))
            large[side] = random.Random(1).choices(lines, k=LARGE_LINES)
            (self.work / f"large.{side}").write_bytes(b"".join(large[side]))
        pairs = zip(large["en"], large["de"], strict=True)
        (self.work / "large.tsv").write_bytes(b"".join(en[:-1] + b"\t" + de for en, de in pairs))
        vocab = "vocab -i train.en train.de -o vocab.spm --max-size 8000 --quiet"
        subprocess.run([self.program, *vocab.split()], cwd=self.work, check=True)
        os.sync()
        return self.work

    def runs(self, name: str, threads: int = THREADS, corpus: str = "train") -> Runs:
        """Returns runs that have a folder of their own."""
        (self.work / name).mkdir(exist_ok=True)
        files = [self.text / f"{corpus}.{side}" for side in SIDES]
        options = ["-t", *files, "-v", *[self.text / "vocab.spm"] * 2, "--cpu-threads", threads]
        return Runs([str(self.program)], [*map(str, options)], self.work / name)


def python(script: str, *arguments: object) -> list[str]:
    """Returns the command that runs a script of this folder."""
    return [sys.executable, str(Path(__file__).with_name(script)), *map(str, arguments)]
