"""Trains the model of a config in eager PyTorch on the CPU until it is killed.

After each update, it logs the number of target words so far.

It is given every advantage: its batches are in memory before the clock starts, Adam is the fused
one, and nothing waits for the cost.
"""

import argparse
import itertools
import math
import random
import sys
from pathlib import Path
from typing import Any

import torch
import yaml
from gpu_peer import PADDING, padded, read_pairs
from torch import nn
from torch.nn import functional


def read_batches(folder: Path, config: dict[str, Any]) -> list[list[torch.Tensor]]:
    """Sorts each maxi-batch by length and then shuffles its batches, as Fermata does."""
    pairs = read_pairs(folder)
    size, window = config["mini-batch"], config["mini-batch"] * config["maxi-batch"]
    batches = []
    for start in range(0, len(pairs), window):
        near = sorted(pairs[start : start + window], key=lambda pair: (len(pair[1]), len(pair[0])))
        some = [near[first : first + size] for first in range(0, len(near), size)]
        random.shuffle(some)
        batches += some
    return [padded(batch) for batch in batches]


class Model:
    """Post-norm with swish and tied embeddings. Dropout follows embeddings and sublayers only."""

    def __init__(self, config: dict[str, Any], words: int) -> None:
        self.width = config["dim-emb"]
        self.dropout = config["transformer-dropout"]
        self.smoothing = config.get("label-smoothing", 0.0)
        shape = (self.width, config["transformer-heads"], config["transformer-dim-ffn"])

        def layers(kind: type[nn.Module], depth: int) -> nn.ModuleList:
            made = [kind(*shape, 0.0, functional.silu, batch_first=True) for _ in range(depth)]
            for layer in made:
                for name in ("dropout1", "dropout2", "dropout3"):
                    setattr(layer, name, nn.Dropout(self.dropout))
            return nn.ModuleList(made)

        self.encoder = layers(nn.TransformerEncoderLayer, config["enc-depth"])
        self.decoder = layers(nn.TransformerDecoderLayer, config["dec-depth"])
        self.output = nn.Linear(self.width, words)
        self.parameters = nn.ModuleList([self.encoder, self.decoder, self.output])
        angles = torch.arange(256)[:, None] * torch.logspace(0, -4, self.width // 2)
        self.signals = torch.cat([angles.sin(), angles.cos()], dim=1)
        self.future = nn.Transformer.generate_square_subsequent_mask(256)

    def embed(self, tokens: torch.Tensor) -> torch.Tensor:
        x = functional.embedding(tokens.clamp(min=0), self.output.weight) * math.sqrt(self.width)
        return functional.dropout(x + self.signals[: tokens.shape[1]], self.dropout)

    def loss(self, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        padding = source == PADDING
        memory = self.embed(source)
        for layer in self.encoder:
            memory = layer(memory, src_key_padding_mask=padding)
        y = self.embed(functional.pad(target[:, :-1], (1, 0)))
        future = self.future[: y.shape[1], : y.shape[1]]
        for layer in self.decoder:
            y = layer(y, memory, future, memory_key_padding_mask=padding, tgt_is_causal=True)
        logits = self.output(y).flatten(0, 1)
        return functional.cross_entropy(
            logits, target.flatten(), reduction="sum", label_smoothing=self.smoothing
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("data", type=Path, help="a folder with src.txt, trg.txt and vocab.txt")
    parser.add_argument("batches", type=int, help="how many to repeat, and a fifth as many more")
    arguments = parser.parse_args()
    config = yaml.safe_load(arguments.config.read_text())
    random.seed(1)

    batches = read_batches(arguments.data, config)[: arguments.batches * 6 // 5]
    model = Model(config, len((arguments.data / "vocab.txt").read_text().split()))
    adam = torch.optim.Adam(model.parameters.parameters(), 1e-5, (0.9, 0.98), 1e-9, fused=True)

    done = 0
    for source, target in itertools.cycle(batches):
        adam.zero_grad()
        torch.autograd.backward(model.loss(source, target))
        adam.step()
        done += int((target != PADDING).sum())
        print(f" after {done}", file=sys.stderr)


if __name__ == "__main__":
    main()
