"""Tests the program with the other tools that its users have. scripts/check-peers runs it."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import ctranslate2
import sacrebleu
import sentencepiece
import yaml
from listings import ROOT, listing_with
from transformers import MarianMTModel, MarianTokenizer
from transformers.models.marian.convert_marian_to_pytorch import convert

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

    def assert_marian_translates_as_we_do(self, model, *more):
        options = ["-c", f"{model}.decoder.yml", "--cpu-threads", "1", "--mini-batch", "1", *more]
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

    def test_ctranslate2_converts_our_models_and_translates_as_we_do(self):
        pre_norm = "--transformer-preprocess n --transformer-postprocess da"
        pre_norm += " --transformer-postprocess-top n"
        for name, options in [("post", ""), ("pre", f"{pre_norm} --tied-embeddings-all false")]:
            self.train(f"{name}.npz", f"-v v.yml v.yml -b 1 {options}")
            ours = self.call(FERMATA, "decode", "-c", f"{name}.npz.decoder.yml", "-i", "valid.en")
            self.call(FERMATA, "export", "-m", f"{name}.npz", "-o", f"{name}-copy.npz")
            converter = ctranslate2.converters.MarianConverter(
                str(self.work / f"{name}-copy.npz"), [str(self.work / "v.yml")] * 2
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

    def test_hugging_face_converts_our_model_and_translates_as_we_do(self):
        self.train("hub.npz", "-v hub.spm hub.spm --dim-vocabs 70 -b 1 --after 600u")
        ours = self.call(FERMATA, "decode", "-c", "hub.npz.decoder.yml", "-i", "valid.en")
        folder, converted = self.work / "opus", self.work / "hub"
        folder.mkdir()
        for name, copy in [("npz", "model.npz"), ("npz.decoder.yml", "decoder.yml")]:
            shutil.copy(self.work / f"hub.{name}", folder / copy)
        for side in "source", "target":
            shutil.copy(self.work / "hub.spm", folder / f"{side}.spm")
        pieces = sentencepiece.SentencePieceProcessor(str(self.work / "hub.spm"))
        ids = {pieces.id_to_piece(i): i for i in range(len(pieces))}
        (folder / "vocab.yml").write_text(yaml.safe_dump(ids))
        convert(folder, converted)
        tokenizer = MarianTokenizer.from_pretrained(converted)
        inputs = tokenizer(self.sources, return_tensors="pt", padding=True)
        outputs = MarianMTModel.from_pretrained(converted).generate(**inputs, num_beams=1)
        theirs = tokenizer.batch_decode(outputs, skip_special_tokens=True)
        same = sum(a == b for a, b in zip(ours.splitlines(), theirs, strict=True))
        print(f"Hugging Face gives {same} of our 200 translations")
        self.assertGreaterEqual(same, 194)

    def test_each_feature_of_a_student_has_marians_costs_and_translations(self):
        pairs = zip(self.lines("train.en"), self.lines("train.de"), strict=True)
        lengths = [(len(source.split()), len(target.split())) for source, target in pairs]
        links = (" ".join(f"{j * n // m}-{j}" for j in range(m)) + " 0-0" for n, m in lengths)
        self.write("links", links)
        self.write("weights", (f"{n / 4}" for n, _ in lengths))
        self.write("each", (" ".join(f"{j % 3 / 2}" for j in range(m)) for _, m in lengths))
        ssru = "--transformer-decoder-autoreg rnn --dec-cell ssru --dec-depth 2"
        plain = "-t train.en train.de -v vocab.txt vocab.txt --shuffle none --maxi-batch 1"
        plain += " --transformer-dropout 0 --cpu-threads 1 --disp-freq 1 --sync-sgd -b 2"
        for number, feature in enumerate(
            [
                f"{ssru} --transformer-decoder-dim-ffn 48 --transformer-tied-layers 1 1",
                "--guided-alignment links --guided-alignment-weight 1",
                "--guided-alignment links --multi-loss-type scaled",
                "--data-weighting weights",
                "--data-weighting each --data-weighting-type word",
                "--quantize-bits 8",
                "--optimizer sgd --lr-warmup 4 --lr-warmup-cycle --throw-on-divergence",
            ]
        ):
            with self.subTest(feature):
                self.compare_ten_updates(number, [*RECIPE[:2], *f"{plain} {feature}".split()])

    def compare_ten_updates(self, number, options):
        start, ours, theirs = (f"{name}{number}.npz" for name in ("start", "ours", "theirs"))
        self.call(FERMATA, *options, "-m", start, "--after", "150u", "-o", "adam")
        for model in ours, theirs:
            shutil.copy(self.work / start, self.work / model)
        if "sgd" in options:  # Marian refuses Adam's parameters for another optimizer.
            config = yaml.safe_load(options[1].read_text())
            config.pop("optimizer-params", None)
            (self.work / "sgd.yml").write_text(yaml.safe_dump(config))
            options = ["-c", "sgd.yml", *options[2:]]
        options = [*options, "--after", "10u"]
        own = [*options, "--layer-norm-gradient", "marian", "-m", ours]
        logs = [
            self.call(FERMATA, *own, output="stderr"),
            self.marian(MARIAN_TRAIN, *options, "-m", theirs, output="stderr"),
        ]
        costs = [[*map(float, re.findall(r"Cost ([\d.]+)", log))] for log in logs]
        self.assertEqual([*map(len, costs)], [10, 10])
        worst = max(abs(a - b) for a, b in zip(*costs, strict=True))
        print(f"{worst:.1e} with {options[-5:-2]}")
        self.assertLess(worst, 1e-3)
        for model in ours, theirs:
            self.assert_marian_translates_as_we_do(model, "--alignment", "hard")

    def test_marians_vocabulary_of_strange_words_loads(self):
        words = "null ~ yes 1e3 - ? : # ' \" \\ [ { & * ! | > % @ ` --- a:b \x01 \x1b \x7f".split(
            " "
        )
        words += [
            "\x85",
            "\xa0",
            "\u2028",
            "a\ufeff",
            "\uffff",
            "\ufffe",
            "a\tb",
            "a\rb",
            "x" * 2000,
        ]
        self.write("strange", [" ".join(["w", *words, "w"])] * 20)
        options = [*RECIPE, "-t", "strange", "strange", "-v", "strange.yml", "strange.yml"]
        options += ["--after", "1u", "--max-length", "99", "--sync-sgd"]
        with contextlib.suppress(AssertionError):  # Marian can't read the long word that it wrote.
            self.marian(MARIAN_TRAIN, *options, "-m", "marians.npz")
        written = (self.work / "strange.yml").read_bytes()
        log = self.call(FERMATA, *options, "-m", "strange.npz", output="stderr")
        self.assertIn("0.0% unknown", log)
        self.assertEqual((self.work / "strange.yml").read_bytes(), written)
        scores = ["score", "-m", "strange.npz", "-v", "strange.yml", "strange.yml"]
        self.assertEqual(len(self.call(FERMATA, *scores, "-t", "strange", "strange").split()), 20)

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
