"""Trains the laptop recipe for a fixed time, preempted throughout, and scores the model."""

import random
import re
import subprocess
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import sacrebleu
from matplotlib import pyplot
from runs import CONFIGS, VALID_BLEU
from setting import SIDES, THREADS, Setting

MINUTES = 40
SLOT_SECONDS = (20, 40)


@dataclass
class History:
    """Moments are in minutes from the start."""

    start: float = field(default_factory=time.perf_counter)
    bleu: list[tuple[float, float]] = field(default_factory=list)
    preemptions: list[float] = field(default_factory=list)
    seconds_to_exit: list[float] = field(default_factory=list)

    def now(self) -> float:
        return (time.perf_counter() - self.start) / 60


def run_slot(command: list[str], folder: Path, seconds: float, history: History) -> bool:
    """Tells whether the run is finished."""
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None

        def preempt() -> None:
            history.preemptions.append(history.now())
            process.terminate()

        timer = threading.Timer(seconds, preempt)
        timer.start()
        log = ""
        for line in process.stderr:
            log += line
            if found := VALID_BLEU.search(line):
                history.bleu.append((history.now(), float(found[1])))
        timer.cancel()
    if process.returncode == 143:
        history.seconds_to_exit.append((history.now() - history.preemptions[-1]) * 60)
    elif process.returncode != 0:
        raise RuntimeError(f"the exit status is {process.returncode}, after this log:\n{log}")
    return process.returncode == 0


def plot(history: History, file: Path) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, panel = pyplot.subplots(figsize=(9, 3.4), layout="constrained")
    top = 1.1 * max(score for _, score in history.bleu)
    panel.vlines(history.preemptions, 0, top, "#f0c9a8", linewidth=0.7, label="SIGTERM, and resume")
    panel.plot(*zip(*history.bleu, strict=True), "o-", color="#0072b2", label="Validation BLEU")
    panel.set(xlabel="Minutes, with every stop, restart and validation", ylabel="BLEU")
    panel.set(xlim=(0, MINUTES), ylim=(0, top))
    panel.grid(axis="y", color="#e5e5e5")
    panel.set_axisbelow(True)
    panel.legend(loc="lower right", framealpha=1)
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def report(setting: Setting) -> None:
    folder = setting.work / "learning"
    folder.mkdir()
    train, valid, test = (
        [str(setting.data / f"tok/{name}.{side}.gz") for side in SIDES]
        for name in ("train", "val", "test_2016_flickr")
    )
    program = str(setting.program)
    command = [program, "-c", str(CONFIGS / "multi30k-laptop.yml"), "-t", *train]
    command += ["--valid-sets", *valid, "--cpu-threads", str(THREADS)]
    command += "-v vocab.spm vocab.spm -m model.npz --seed 1 --log train.log".split()

    history, draw = History(), random.Random(1)
    while (left := (MINUTES - history.now()) * 60) > 2:
        if run_slot(command, folder, min(draw.uniform(*SLOT_SECONDS), left - 1), history):
            break
    minutes = history.now()

    decode = [program, "decode", "-c", "model.npz.decoder.yml", "-i", test[0], "--quiet"]
    translations = subprocess.check_output(decode, cwd=folder, text=True).splitlines()
    references = [line.decode().strip() for line in setting.lines("tok/test_2016_flickr.de")]
    bleu = sacrebleu.corpus_bleu(translations, [references], tokenize="none", force=True)
    updates = re.findall(r" : Up\. (\d+)", (folder / "train.log").read_text())[-1]
    print("| Minutes | Preemptions | Slowest stop | Last logged update | BLEU on test2016 |")
    print("|---|---|---|---|---|")
    print(
        f"| {minutes:.1f} | {len(history.preemptions)} | {max(history.seconds_to_exit):.2f} s "
        f"| {int(updates):,} | {bleu.score:.2f} |"
    )
    plot(history, setting.plots / "learning-curve.svg")
