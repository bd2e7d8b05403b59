"""Measures beam search against Marian and CTranslate2, on one model."""

import statistics
import subprocess
import time
from pathlib import Path

from setting import THREADS, Setting, python

BEAM = 4
ROUNDS = 3
# This is enough training for translations that look like sentences, and end.
TRAINING = "--after 300u --lr-warmup 100 --lr-decay-inv-sqrt 300 --quiet".split()
TITLES = {"fermata": "Fermata", "marian": "Marian", "ctranslate2": "CTranslate2, float32"}


def decode(
    setting: Setting, who: str, model: Path, batch: int, text: bytes
) -> tuple[float, list[bytes]]:
    """Returns the seconds and translations. Only Fermata's time includes starting and loading."""
    vocabulary = setting.text / "vocab.spm"
    if who != "fermata":
        command = python("decode_peer.py", who, model, vocabulary, BEAM, batch, THREADS)
        seconds, *lines = subprocess.check_output(command, input=text).splitlines()
        return float(seconds), lines
    source = setting.work / "source.txt"
    source.write_bytes(text)
    options = ["-m", model, "-v", vocabulary, vocabulary, "-b", BEAM, "-i", source, "--quiet"]
    options += ["--mini-batch", batch, "--maxi-batch", 100, "--cpu-threads", THREADS]
    start = time.perf_counter()
    output = subprocess.check_output([setting.program, "decode", *map(str, options)])
    return time.perf_counter() - start, output.splitlines()


def report(setting: Setting) -> None:
    runs = setting.runs("decoding")
    model = runs.work / "run/model.npz"
    if not model.exists():
        subprocess.run([*runs.program, *runs.new_run("tiny"), *TRAINING], check=True)
    names = [name for name in TITLES if name != "marian" or setting.pymarian]
    print(f"| `--mini-batch` | {' | '.join(TITLES[name] for name in names)} |")
    print("|---" * (1 + len(names)) + "|")
    same = []
    for batch, count in (32, 1000), (1, 300):
        text = b"".join(setting.lines("test_2016_flickr.en")[:count])
        rounds = [
            [decode(setting, name, model, batch, text) for name in names] for _ in range(ROUNDS)
        ]
        own, *peers = (
            count / statistics.median(s for s, _ in one) for one in zip(*rounds, strict=True)
        )
        cells = [f"{own:.0f}", *(f"{rate:.0f} ({own / rate:.2f}x)" for rate in peers)]
        print(f"| {batch} | {' | '.join(cells)} |")
        (_, ours), *others = rounds[0]
        same.append([sum(map(bytes.__eq__, ours, lines)) / count for _, lines in others])
    shares = (f"{TITLES[name]} {share:.1%}" for name, share in zip(names[1:], same[0], strict=True))
    print(f"\nTranslations that are the same as Fermata's: {'; '.join(shares)}.")
