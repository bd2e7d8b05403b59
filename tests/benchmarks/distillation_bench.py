"""Distils a student from a teacher, with every stage preempted throughout."""

import random
import resource
import subprocess
import sys
from pathlib import Path

import sacrebleu
import sentencepiece
from learning_bench import SLOT_SECONDS, History, run_slot
from runs import CONFIGS
from setting import SIDES, THREADS, Setting

QUANTISING = "--quantize-bits 8 --exponential-smoothing 0 -l 0.0002 --lr-warmup 50 --after 1e"


def processor_minutes() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) / 60


class Pipeline:
    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.folder = setting.work / "distillation"
        self.folder.mkdir()
        self.draw = random.Random(1)

    def files(self, name: str) -> list[str]:
        return [str(self.setting.data / f"tok/{name}.{side}.gz") for side in SIDES]

    def stage(self, title: str, options: list[str], model: str | None = None) -> None:
        """Repeats a command until it is finished, and prints its row."""
        command = [str(self.setting.program), *options, "--cpu-threads", str(THREADS)]
        history, before = History(), processor_minutes()
        while not run_slot(command, self.folder, self.draw.uniform(*SLOT_SECONDS), history):
            pass
        print(
            f"| {title} | {history.now():.1f} | {processor_minutes() - before:.1f} "
            f"| {len(history.preemptions)} | {max(history.seconds_to_exit, default=0):.2f} s "
            f"| {f'{self.bleu(model):.2f}' if model else ''} |"
        )

    def train(self, title: str, recipe: str, model: str, *options: str) -> None:
        config = ["-c", str(CONFIGS / f"multi30k-{recipe}.yml"), "-m", model, "--log", "train.log"]
        common = ["-v", "vocab.spm", "vocab.spm", "--seed", "1", "--valid-sets", *self.files("val")]
        self.stage(title, [*config, *common, *options], model)

    def bleu(self, model: str) -> float:
        decode = ["decode", "-c", f"{model}.decoder.yml", "-i", self.files("test_2016_flickr")[0]]
        command = [str(self.setting.program), *decode, "--quiet"]
        translations = subprocess.check_output(command, cwd=self.folder, text=True).splitlines()
        references = [
            line.decode().strip() for line in self.setting.lines("tok/test_2016_flickr.de")
        ]
        return float(
            sacrebleu.corpus_bleu(translations, [references], tokenize="none", force=True).score
        )

    def align(self) -> None:
        """Aligns the pieces of each source with those of its translation."""
        pieces = sentencepiece.SentencePieceProcessor(str(self.folder / "vocab.spm"))
        sources = [line.decode() for line in self.setting.lines("tok/train.en")]
        targets = (self.folder / "distilled.de").read_text().splitlines()
        for name, lines in ("pieces.en", sources), ("pieces.de", targets):
            split = pieces.encode(lines, out_type=str)
            (self.folder / name).write_text("".join(" ".join(line) + "\n" for line in split))
        aligner = [str(Path(sys.executable).with_name("eflomal-align"))]
        aligner += "-s pieces.en -t pieces.de -f links.txt".split()
        subprocess.run(aligner, cwd=self.folder, check=True)


def report(setting: Setting) -> None:
    pipeline = Pipeline(setting)
    source, target = pipeline.files("train")
    print("| Stage | Minutes | Processor minutes | Preemptions | Slowest stop | BLEU on test2016 |")
    print("|---|---|---|---|---|---|")
    pipeline.train("Teacher", "teacher", "teacher.npz", "-t", source, target)
    decode = ["decode", "-c", "teacher.npz.decoder.yml", "-i", source, "-o", "distilled.de"]
    pipeline.stage("Decoding the training set", decode)
    pipeline.align()
    data = ["-t", source, "distilled.de", "--guided-alignment", "links.txt"]
    pipeline.train("Student", "student", "student.npz", *data)
    data += ["--pretrained-model", "student.npz", *QUANTISING.split()]
    pipeline.train("Student, in 8 bits", "student", "quantised.npz", *data)
