"""Measures what distillation recipes depend on: a student's speed, and a stream's."""

import subprocess
import time

import sentencepiece
from setting import Setting
from speed_bench import COUNTING, TYPICAL_BATCHES, marian, ours, write_batches
from turns import race

STUDENTS = {
    "`multi30k-student.yml`": "",
    "6+2 layers of width 256": "--enc-depth 6 --dim-emb 256 --transformer-heads 8 "
    "--transformer-dim-ffn 1536 --transformer-decoder-dim-ffn 0",
}
STREAMED_PAIRS = 400_000


def report_student(setting: Setting) -> None:
    ids = write_batches(setting, "aligned", TYPICAL_BATCHES)
    sides = [(ids / name).read_text().splitlines() for name in ("src.txt", "trg.txt")]
    lengths = [(len(s.split()), len(t.split())) for s, t in zip(*sides, strict=True)]
    links = setting.text / "aligned.links"
    links.write_text(
        "".join(" ".join(f"{j * n // m}-{j}" for j in range(m)) + "\n" for n, m in lengths)
    )
    common = [*COUNTING, "--guided-alignment", str(links)]
    common += "--mini-batch 64 --mini-batch-words 0 --maxi-batch 1".split()
    common += ["--save-freq", "1000000u"]  # Marian knows no unit of time.
    print("| Student | Fermata, words/s | Marian, words/s | Ratio |\n|---|---|---|---|")
    for title, sizes in STUDENTS.items():
        options = ["multi30k-student", *common, *sizes.split()]
        commands = {"Fermata": ours(setting.runs("student", corpus="aligned"), *options)}
        if setting.pymarian:
            commands["Marian"] = marian(setting, setting.runs("peer", corpus="aligned"), *options)
        rates = race(commands, len(TYPICAL_BATCHES), 15)
        own, peer = rates["Fermata"], rates.get("Marian")
        print(f"| {title} | {own:,.0f} | {f'{peer:,.0f} | {own / peer:.2f}' if peer else ' | '} |")


def report_stream(setting: Setting) -> None:
    lines = (setting.text / "large.tsv").read_bytes().splitlines(True)[:STREAMED_PAIRS]
    vocabulary = str(setting.text / "vocab.spm")
    pieces = sentencepiece.SentencePieceProcessor(vocabulary)
    some = [side for line in lines[:50_000] for side in line.decode().split("\t")]
    print("| Subwords | Pairs a second | For each core | SentencePiece alone, on one core |")
    print("|---|---|---|---|")
    for title, alpha in ("The likeliest", 0), ("Sampled", 0.5):
        command = [str(setting.build / "tests/stream_rate"), vocabulary, str(alpha)]
        whole, each = map(float, subprocess.check_output(command, input=b"".join(lines)).split())
        start = time.process_time()
        pieces.encode(some, enable_sampling=alpha > 0, alpha=alpha, nbest_size=-1, num_threads=1)
        peer = len(some) / 2 / (time.process_time() - start)
        print(f"| {title} | {whole:,.0f} | {each:,.0f} | {peer:,.0f} |")
