"""Measures the time to the first update, and the memory, on a large corpus with a small model."""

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
from typing import NamedTuple

from runs import MARIAN, make_empty, peak_megabytes, read_until
from setting import THREADS, Setting

MINI_BATCH = 64
MAXI_BATCH = 100
RESTARTS = 5
LINES = 5_000_000
UPDATE_LINE = re.compile(r" : Up\. ")
OPTIONS = (
    "--type transformer --dim-emb 16 --transformer-dim-ffn 32 --transformer-heads 2 --seed 1 "
    f"--tied-embeddings-all --mini-batch {MINI_BATCH} --maxi-batch {MAXI_BATCH} --max-length 100 "
    f"--disp-freq 1 --overwrite --cpu-threads {THREADS}"
).split()


class Start(NamedTuple):
    seconds: float
    megabytes: float


def first_update(command: list[str], work: Path) -> Start:
    """Runs to the first update's log line, and takes the peak memory up to then."""
    begin = time.perf_counter()
    with subprocess.Popen(command, cwd=work, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        read_until(process, UPDATE_LINE)
        seconds = time.perf_counter() - begin
        megabytes = peak_megabytes(process.pid)
        process.terminate()
        process.stderr.read()
    return Start(seconds, megabytes)


@dataclass
class Corpus:
    program: Path
    work: Path
    files: list[str]
    lines: int

    def options(self) -> list[str]:
        return [*OPTIONS, "-t", *self.files, "-v", "vocab.yml", "vocab.yml", "-m", "run/model.npz"]

    def first_start(self, marian: str | None = None) -> Start:
        make_empty(self.work / "run")
        if marian:
            options = [*self.options(), "--sync-sgd", "--tempdir", "run"]
            return first_update([marian, "-c", MARIAN, shlex.join(options)], self.work)
        return first_update([str(self.program), *self.options()], self.work)

    def restart(self, share: float) -> Start:
        """Sets the saved position to `share` of the corpus, as training that far takes hours."""
        progress = self.work / "run/model.npz.progress.yml"
        window = int(self.lines * share) // (MINI_BATCH * MAXI_BATCH)
        progress.write_text(re.sub(r" window: \d+", f" window: {window}", progress.read_text()))
        shutil.rmtree(self.work / "run/model.npz.checkpoints")
        command = [str(self.program), *self.options()]
        starts = [first_update(command, self.work) for _ in range(1 + RESTARTS)][1:]
        return Start(statistics.median(s for s, _ in starts), max(mb for _, mb in starts))


def write_text(data: Path, work: Path, lines: int) -> None:
    """Draws pairs at random. The files named large.* hold them ten times."""
    for side in ("en", "de"):
        sentences = gzip.decompress((data / f"train.{side}.gz").read_bytes()).splitlines(True)
        (work / f"small.{side}").write_bytes(b"".join(sentences[: MINI_BATCH * MAXI_BATCH]))
        text = b"".join(random.Random(1).choices(sentences, k=lines))
        (work / f"text.{side}").write_bytes(text)
        packed = gzip.compress(text, 4)
        (work / f"text.{side}.gz").write_bytes(packed)
        with (work / f"large.{side}.gz").open("wb") as large:
            large.writelines([packed] * 10)
    os.sync()


def report(setting: Setting) -> None:
    program, data, lines = setting.program, setting.data / "tok", LINES
    with tempfile.TemporaryDirectory(dir=setting.work) as folder:
        work = Path(folder)
        write_text(data, work, lines)
        sources = [data / f"train.{side}.gz" for side in ("en", "de")]
        subprocess.run([program, "vocab", "-i", *sources, "-o", work / "vocab.yml"], check=True)
        floor = Corpus(program, work, ["small.en", "small.de"], 0).first_start()

        print("| Corpus | First start | Marian | Restart at 1% | At 99% | Peak memory | Marian |")
        print("|---|---|---|---|---|---|---|")
        for name, pattern, count in [
            ("plain", "text.{}", lines),
            ("gzip", "text.{}.gz", lines),
            ("gzip", "large.{}.gz", 10 * lines),
        ]:
            corpus = Corpus(program, work, [pattern.format("en"), pattern.format("de")], count)
            first, early, late = corpus.first_start(), corpus.restart(0.01), corpus.restart(0.99)
            peer_time = peer_memory = "not run"
            if setting.pymarian and count == lines:
                peer = corpus.first_start(setting.pymarian)
                peer_time, peer_memory = f"{peer.seconds:.1f} s", f"{peer.megabytes:,.0f} MB"
            peak = max(first.megabytes, early.megabytes, late.megabytes)
            print(
                f"| {count / 1e6:g}M lines, {name} | {first.seconds:.1f} s | {peer_time} "
                f"| {early.seconds:.2f} s | {late.seconds:.2f} s | {peak:.0f} MB | {peer_memory} |",
                flush=True,
            )
        print(
            f"\nOn one window of text, a start takes {floor.seconds:.2f} s "
            f"and {floor.megabytes:.0f} MB."
        )
