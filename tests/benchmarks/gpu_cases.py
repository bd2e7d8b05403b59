"""The models, batches and generated text of the GPU benchmarks."""

import itertools
import random
from dataclasses import dataclass
from pathlib import Path

LONGEST = 100


@dataclass(frozen=True)
class Model:
    width: int
    feed_forward: int
    heads: int
    depth: int
    vocabulary: int = 32_000
    pairs: int = 60_000  # This is the size of its corpus.


MODELS = {
    "base": Model(512, 2048, 8, 6),
    "big": Model(1024, 4096, 16, 6),
    "toy": Model(64, 64, 2, 1, vocabulary=100, pairs=60),  # Rehearsals use this one.
}


def write_corpus(folder: Path, model: Model) -> None:
    """Writes random words that follow Zipf's law, about 28 to a sentence with the end token."""
    generator = random.Random(1)
    words = [f"w{rank}" for rank in range(2, model.vocabulary)]
    weights = list(itertools.accumulate(1 / rank for rank in range(2, model.vocabulary)))
    targets = [min(generator.lognormvariate(3.2, 0.55), LONGEST) for _ in range(model.pairs)]
    sources = [length * generator.uniform(0.85, 1.15) for length in targets]
    for side, lengths in ("src.txt", sources), ("trg.txt", targets):
        counts = (int(min(max(length, 2), LONGEST)) - 1 for length in lengths)
        lines = (" ".join(generator.choices(words, cum_weights=weights, k=k)) for k in counts)
        (folder / side).write_text("".join(line + "\n" for line in lines))
    (folder / "vocab.txt").write_text("".join(word + "\n" for word in ["</s>", "<unk>", *words]))


def options_for(folder: Path, model: Model, words: int) -> list[str]:
    """Returns options to add to configs/base.yml. They sort the whole corpus by length."""
    data = ["-t", folder / "src.txt", folder / "trg.txt", "-v", *[folder / "vocab.txt"] * 2]
    sizes = (
        f"--dim-emb {model.width} --transformer-dim-ffn {model.feed_forward} "
        f"--transformer-heads {model.heads} --enc-depth {model.depth} --dec-depth {model.depth} "
        f"--mini-batch-words {words} --mini-batch {model.pairs} --maxi-batch 1 --devices 0 --fp16 "
        "--save-freq 1000000u"
    )
    return [*map(str, data), *sizes.split()]
