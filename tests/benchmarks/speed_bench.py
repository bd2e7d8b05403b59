"""Measures training's speed and memory against PyTorch, Marian and the sgemm rate."""

import functools
import itertools
import os
import re
import shlex
import statistics
import subprocess
from collections.abc import Iterable
from pathlib import Path

import sentencepiece
from runs import CONFIGS, MARIAN, Runs
from setting import SIDES, THREADS, Setting, python
from turns import race

MFLOP_PER_WORD = {"tiny": 45, "base": 289}
TURNS = {"tiny": 30, "base": 50}
COUNTING = (
    "--shuffle none --after 1000000u --disp-freq 1 --cost-type ce-sum --disp-label-counts".split()
)
WINDOW, BATCH = 6400, 64
TYPICAL_BATCHES = (10, 30, 50, 70, 90)


def write_batches(setting: Setting, corpus: str, numbers: Iterable[int]) -> Path:
    """Writes some of the batches of a sorted window as a corpus. Returns a folder of its ids."""
    pieces = sentencepiece.SentencePieceProcessor(str(setting.text / "vocab.spm"))
    text = [(setting.text / f"train.{side}").read_text().splitlines()[:WINDOW] for side in SIDES]
    source, target = ids = [pieces.encode(lines) for lines in text]
    order = sorted(range(WINDOW), key=lambda line: (len(target[line]), len(source[line])))
    chosen = [line for number in numbers for line in order[number * BATCH :][:BATCH]]
    folder = setting.work / f"{corpus}-ids"
    folder.mkdir(exist_ok=True)
    for side, name, lines, encoded in zip(SIDES, ("src", "trg"), text, ids, strict=True):
        (setting.text / f"{corpus}.{side}").write_text("".join(f"{lines[i]}\n" for i in chosen))
        spelt = (" ".join(map(str, encoded[i])) for i in chosen)
        (folder / f"{name}.txt").write_text("".join(f"{line}\n" for line in spelt))
    (folder / "vocab.txt").write_text("".join(f"{i}\n" for i in range(len(pieces))))
    return folder


def ours(runs: Runs, model: str, *options: str) -> list[str]:
    return [*runs.program, *runs.new_run(model), *options]


def marian(setting: Setting, runs: Runs, model: str, *options: str) -> list[str]:
    given = [*runs.new_run(model), *options, "--tempdir", str(runs.work)]
    return [str(setting.pymarian), "-c", MARIAN, shlex.join(given)]


def print_table(rows: dict[str, list[str]]) -> None:
    print("| | Tiny | Base |\n|---|---|---|")
    for title, cells in rows.items():
        print(f"| {title} | {' | '.join(cells)} |")


def report_speed(setting: Setting) -> None:
    ids = write_batches(setting, "typical", TYPICAL_BATCHES)
    runs = functools.partial(setting.runs, corpus="typical")
    rows: dict[str, list[str]] = {}
    for model, mflop in MFLOP_PER_WORD.items():
        pytorch = [CONFIGS / f"{model}.yml", ids, len(TYPICAL_BATCHES)]
        commands = {
            "Fermata": ours(runs("all"), model, *COUNTING),
            "sgemm": [str(setting.build / "tests/matmul_rate")],
            "Eager PyTorch": [
                "env",
                f"OMP_NUM_THREADS={THREADS}",
                *python("torch_peer.py", *pytorch),
            ],
            "Fermata on one thread": ours(runs("one", 1), model, *COUNTING),
            "Fermata with OpenBLAS": [
                *("env", "FERMATA_MATRIX_LIBRARY=openblas"),
                *ours(runs("openblas"), model, *COUNTING),
            ],
        }
        if setting.pymarian:
            commands["Marian"] = marian(setting, runs("marian"), model, *COUNTING)
        rates = race(commands, len(TYPICAL_BATCHES), TURNS[model])
        own, sgemm = rates.pop("Fermata"), rates.pop("sgemm")
        cells = {
            "Fermata, words/s": f"{own:,.0f}",
            "sgemm, GFLOP/s (Fermata's share)": f"{sgemm / 1e3:.0f} ({own * mflop / sgemm:.0%})",
            **{name: f"{rate:,.0f} ({own / rate:.2f}x)" for name, rate in sorted(rates.items())},
        }
        for title, cell in cells.items():
            rows.setdefault(title, []).append(cell)
    print_table(rows)


def peak_mebibytes(command: list[str]) -> float:
    """GNU time starts it, since a child of this process would inherit our own peak."""
    run = subprocess.run(["time", "-f", "%M", *command], capture_output=True, text=True, check=True)
    return int(run.stderr.split()[-1]) / 1024


def report_memory(setting: Setting) -> None:
    """Trains on the largest batch that a window gives, and saves."""
    write_batches(setting, "longest", [WINDOW // BATCH - 1])
    runs = setting.runs("memory", corpus="longest")
    own = {model: peak_mebibytes(ours(runs, model, "--after", "2u")) for model in MFLOP_PER_WORD}
    rows = {"Fermata, MiB": [f"{size:,.0f}" for size in own.values()]}
    for model in own if setting.pymarian else ():
        peer = peak_mebibytes(marian(setting, runs, model, "--after", "2u"))
        rows.setdefault("Marian (Fermata's share)", []).append(
            f"{peer:,.0f} ({own[model] / peer:.0%})"
        )
    print_table(rows)


def report_libraries(setting: Setting) -> None:
    command = [str(setting.build / "tests/matmul_rate"), "libraries"]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "FERMATA_MATRIX_LIBRARY": "libxsmm"}
    print(subprocess.check_output(command, env=environment, text=True), end="")


def report_prefetch(setting: Setting) -> None:
    files = [setting.text / name for name in ("large.en", "large.de", "vocab.spm", "large.corpus")]
    print("| Batches | `--mini-batch` | `--maxi-batch` | Pairs a second | Target words a second |")
    print("|---|---|---|---|---|")
    for device, sizes in itertools.product(("CPU", "GPU"), (("64", "100"), ("1000", "1000"))):
        command = [*map(str, [setting.build / "tests/prefetch_rate", *files, *sizes, device])]
        runs = [map(float, subprocess.check_output(command).split()) for _ in range(3)]
        rates = (f"{statistics.median(rate) / 1e6:.1f}M" for rate in zip(*runs, strict=True))
        print(f"| For a {device} | {' | '.join([*sizes, *rates])} |")
    training = ours(setting.runs("waiting", corpus="large"), "tiny", "--after", "120u")
    log = subprocess.run(training, stderr=subprocess.PIPE, text=True, check=True).stderr
    [share] = re.findall(r"waited for batches ([\d.]+)%", log)
    print(f"\nOver its first 120 updates, tiny waits for data {float(share):.2f}% of the time.")
