"""Tests the program with the other tools that its users have. scripts/check-peers runs it."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import ctranslate2
import numpy
import sacrebleu
import yaml
from listings import ROOT, listing_with

FERMATA = ROOT / os.environ.get("FERMATA_BUILD_DIR", "build") / "fermata"
RECIPE = ["-c", ROOT / "configs/demo.yml", "--cpu-threads", "2"]
MARIAN_TRAIN = "import pymarian, sys; pymarian.Trainer(sys.argv[1]).train()"
MARIAN_DECODE = (
    "import pymarian, sys; print(pymarian.Translator(sys.argv[1]).translate(sys.stdin.read()))"
)


class Peers(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.work = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.call(ROOT / "scripts/make_numbers.py", ".")
        cls.sources, cls.references = (cls.lines(f"train.{side}")[:200] for side in ("en", "de"))
        cls.write("valid.en", cls.sources)
        cls.write("valid.de", cls.references)

    @classmethod
    def call(cls, *command, text="", output="stdout"):
        run = subprocess.run(
            [*map(str, command)],
            cwd=cls.work,
            input=text,
            capture_output=True,
            text=True,
            check=False,
        )
        if run.returncode != 0:
            raise AssertionError(f"{command} exited with {run.returncode}:\n{run.stderr}")
        return getattr(run, output)

    @classmethod
    def lines(cls, name):
        return (cls.work / name).read_text().splitlines()

    @classmethod
    def write(cls, name, lines):
        (cls.work / name).write_text("".join(line + "\n" for line in lines))

    def train(self, model, options):
        """Stops early, so that the translations have errors on which the tools must also agree."""
        command = [*RECIPE, "-t", "train.en", "train.de", "-m", model, "--after", "250u"]
        return self.call(FERMATA, *command, *shlex.split(options), output="stderr")

    def marian(self, program, *options, **keywords):
        return self.call(sys.executable, "-c", program, shlex.join(map(str, options)), **keywords)

    def assert_marian_translates_as_we_do(self, model):
        options = ["-c", f"{model}.decoder.yml", "--cpu-threads", "1", "--mini-batch", "1"]
        ours = self.call(FERMATA, "decode", *options, "-i", "valid.en")
        theirs = self.marian(MARIAN_DECODE, *options, text="\n".join(self.sources))
        self.assertEqual(theirs.strip(), ours.strip())
        return ours.splitlines()

    def test_marian_and_sacrebleu_agree_on_a_model_with_a_sentencepiece_vocabulary_of_ours(self):
        log = self.train(
            "pieces.npz",
            "-v v.spm v.spm --dim-vocabs 70 --valid-sets valid.en valid.de -b 4 -n 0.6 "
            "--valid-metrics bleu-detok chrf --keep-best",
        )
        translations = self.assert_marian_translates_as_we_do("pieces.npz.best-chrf.npz")
        for name, metric in [
            ("bleu-detok", sacrebleu.corpus_bleu),
            ("chrf", sacrebleu.corpus_chrf),
        ]:
            score = metric(translations, [self.references]).score
            self.assertTrue(5 < score < 100, score)
            self.assertIn(f"Up. 250 : {name} : {score:g} : new best", log)

    def with_marians_positions(self, model):
        """The converter's own table divides by half the width, and Marian's by one less."""
        tensors = dict(numpy.load(self.work / model))
        half = tensors["encoder_l1_self_Wq"].shape[0] // 2
        angles = numpy.outer(numpy.arange(256), 1e4 ** (-numpy.arange(half) / (half - 1)))
        table = numpy.hstack([numpy.sin(angles), numpy.cos(angles)]).astype(numpy.float32)
        numpy.savez(self.work / "positions.npz", Wpos=table, **tensors)
        return str(self.work / "positions.npz")

    def test_ctranslate2_converts_our_models_and_translates_as_we_do(self):
        pre_norm = "--transformer-preprocess n --transformer-postprocess da"
        pre_norm += " --transformer-postprocess-top n"
        for name, options in [("post", ""), ("pre", f"{pre_norm} --tied-embeddings-all false")]:
            self.train(f"{name}.npz", f"-v v.yml v.yml -b 1 {options}")
            ours = self.call(FERMATA, "decode", "-c", f"{name}.npz.decoder.yml", "-i", "valid.en")
            converter = ctranslate2.converters.MarianConverter(
                self.with_marians_positions(f"{name}.npz"), [str(self.work / "v.yml")] * 2
            )
            translator = ctranslate2.Translator(converter.convert(str(self.work / name)))
            for source, line in zip(self.sources, ours.splitlines(), strict=True):
                words = source.split()
                limit = 3 * (len(words) + 1)
                [result] = translator.translate_batch(
                    [words], beam_size=1, disable_unk=True, max_decoding_length=limit
                )
                self.assertEqual(" ".join(result.hypotheses[0]), line)
        self.assert_marian_translates_as_we_do("post.npz")

    def test_a_run_passes_to_marian_and_back_with_its_counters_and_best_scores(self):
        first = self.train(
            "relay.npz", "-v v.yml v.yml --valid-sets valid.en valid.de --valid-freq 125"
        )
        options = ["-m", "relay.npz", "--disp-freq", "5", "--valid-freq", "5", "--learn-rate", "0"]
        theirs = self.marian(
            MARIAN_TRAIN, *options, "--sync-sgd", "--after", "255u", output="stderr"
        )
        ours = self.call(FERMATA, *options, "--after", "260u", output="stderr")
        self.assertIn("Taking over Marian's run at update 255", ours)
        costs = [float(re.findall(r"Cost ([\d.]+)", log)[0]) for log in (theirs, ours)]
        self.assertLess(max(costs), 1.5, "a new model starts above 4")
        best = yaml.safe_load((self.work / "relay.npz.progress.yml").read_text())["validators"]
        scores = re.findall(r"cross-entropy : ([\d.]+)", first + theirs + ours)
        self.assertEqual(len(scores), 4)
        self.assertAlmostEqual(best["cross-entropy"]["last-best"], min(map(float, scores)), 5)

    def test_a_config_that_marian_dumped_is_accepted(self):
        options = [*RECIPE, "-t", "train.en", "train.de", "-v", "vocab.txt", "vocab.txt"]
        for what in ("full", "minimal", "expand"):
            dump = self.marian(MARIAN_TRAIN, *options, "--dump-config", what)
            (self.work / "dump.yml").write_text(dump)
            self.call(FERMATA, "-c", "dump.yml", "-m", f"{what}.npz", "--after", "3u")
        self.call(FERMATA, *options, "-m", "direct.npz", "--after", "3u")
        models = {
            (self.work / f"{name}.npz").read_bytes()
            for name in ("full", "minimal", "expand", "direct")
        }
        self.assertEqual(len(models), 1)

    def test_opustrainer_drives_a_run_to_the_end_of_its_curriculum(self):
        self.write(
            "pairs.tsv",
            map("\t".join, zip(self.lines("train.en"), self.lines("train.de"), strict=True)),
        )
        curriculum = {
            "datasets": {"numbers": "pairs.tsv"},
            "stages": ["only"],
            "only": ["numbers 1.0", "until numbers 2"],
            "modifiers": [{"UpperCase": 0.01}],
            "num_fields": 2,
            "seed": 1,
        }
        (self.work / "curriculum.yml").write_text(yaml.safe_dump(curriculum))
        recipe = self.call(FERMATA, *RECIPE, "--shuffle", "batches", "--dump-config", "minimal")
        (self.work / "recipe.yml").write_text(recipe)
        self.call(
            FERMATA, "vocab", "-i", "train.en", "train.de", "-o", "vocab.spm", "--max-size", "120"
        )
        path = f"PATH={FERMATA.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        log = self.call(
            "env", path, "sh", "-c", listing_with("opustrainer-train "), output="stderr"
        )
        self.assertLess(float(re.findall(r"Cost ([\d.]+)", log)[-1]), 1)
        status = yaml.safe_load(self.call(FERMATA, "status", "model.npz", "--json"))
        self.assertEqual((status["state"], status["sentences"]), ("stopped", 20_000))


if __name__ == "__main__":
    unittest.main()
