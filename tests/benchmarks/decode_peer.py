"""Translates standard input with Marian or CTranslate2, and prints the seconds after loading."""

import argparse
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path

Translate = Callable[[list[str]], list[str]]


def marian(given: argparse.Namespace) -> Translate:
    import pymarian

    options = ["-m", given.model, "-v", given.vocabulary, given.vocabulary, "-b", given.beam]
    options += ["--mini-batch", given.batch, "--maxi-batch", 100, "--maxi-batch-sort", "src"]
    options += ["--cpu-threads", given.threads, "--quiet", "--quiet-translation"]
    translator = pymarian.Translator(shlex.join(map(str, options)))
    return lambda lines: str(translator.translate("\n".join(lines))).split("\n")


def ctranslate2_float32(given: argparse.Namespace) -> Translate:
    import ctranslate2
    import numpy
    import sentencepiece
    import yaml

    pieces = sentencepiece.SentencePieceProcessor(str(given.vocabulary))
    folder = given.model.parent
    words = {pieces.id_to_piece(i): i for i in range(len(pieces))}
    (folder / "pieces.yml").write_text(yaml.safe_dump(words, allow_unicode=True))
    # The converter's own table of positions is not quite Marian's.
    tensors = dict(numpy.load(given.model))
    half = tensors["Wemb"].shape[1] // 2
    angles = numpy.outer(numpy.arange(512), 1e4 ** (-numpy.arange(half) / (half - 1)))
    table = numpy.hstack([numpy.sin(angles), numpy.cos(angles)]).astype(numpy.float32)
    numpy.savez(folder / "positions.npz", Wpos=table, **tensors)
    converter = ctranslate2.converters.MarianConverter(
        str(folder / "positions.npz"), [str(folder / "pieces.yml")] * 2
    )
    translator = ctranslate2.Translator(
        converter.convert(str(folder / "ctranslate2"), force=True),
        compute_type="float32",
        inter_threads=given.threads,
        intra_threads=1,
    )

    def translate(lines: list[str]) -> list[str]:
        results = translator.translate_batch(
            pieces.encode(lines, out_type=str),
            beam_size=given.beam,
            max_batch_size=given.batch,
            length_penalty=0,
            disable_unk=True,
        )
        return [pieces.decode(result.hypotheses[0]) for result in results]

    return translate


def main() -> None:
    peers = {"marian": marian, "ctranslate2": ctranslate2_float32}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    for name in "model", "vocabulary":
        parser.add_argument(name, type=Path)
    for name in "beam", "batch", "threads":
        parser.add_argument(name, type=int)
    given = parser.parse_args()
    translate = peers[given.peer](given)
    lines = sys.stdin.read().splitlines()
    start = time.perf_counter()
    translations = translate(lines)
    print(time.perf_counter() - start, *translations, sep="\n")


if __name__ == "__main__":
    main()
