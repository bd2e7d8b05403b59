"""The peer for GPU speed: the same Transformer in PyTorch, as a careful user would write it.

It has bfloat16 autocast, one product for q, k and v, and PyTorch's fused attention and Adam. Its
batches are sorted by length, and on the card before the clock starts. It prints target words a
second, and its peak of allocated memory in GiB.
"""

import argparse
import math
import random
import time
from pathlib import Path

import torch
from gpu_cases import LONGEST, MODELS, Model
from torch import Tensor, nn
from torch.nn import functional

PADDING = -100  # cross_entropy ignores this label.
DROPOUT = SMOOTHING = 0.1
BATCHES = 30

Pair = tuple[list[int], list[int]]


def read_pairs(folder: Path) -> list[Pair]:
    """Returns each sentence pair as ids, with the end token."""
    ids = {word: i for i, word in enumerate((folder / "vocab.txt").read_text().split())}
    source, target = (
        [[*(ids[word] for word in line.split()), 0] for line in file.read_text().splitlines()]
        for file in (folder / "src.txt", folder / "trg.txt")
    )
    return list(zip(source, target, strict=True))


def padded(pairs: list[Pair]) -> list[Tensor]:
    """Returns the sources and the targets as one tensor each."""
    sides = ([torch.tensor(pair[side]) for pair in pairs] for side in (0, 1))
    return [nn.utils.rnn.pad_sequence(sentences, True, PADDING) for sentences in sides]


def read_batches(folder: Path, words: int) -> list[list[Tensor]]:
    """Returns a sample of the batches that Fermata cuts from the same text."""
    groups: list[list[Pair]] = [[]]
    size = 0
    for pair in sorted(read_pairs(folder), key=lambda p: (len(p[1]), len(p[0]))):
        if size > words:
            groups.append([])
            size = 0
        groups[-1].append(pair)
        size += len(pair[0])
    # The sample covers the lengths evenly, up to the last full batch, which has the longest ones.
    chosen = groups[-2 :: -max(1, len(groups) // BATCHES)]
    random.Random(1).shuffle(chosen)
    return [padded(group) for group in chosen]


class Layer(nn.Module):
    def __init__(self, model: Model, decoder: bool) -> None:
        super().__init__()
        width = model.width
        self.heads, self.decoder = model.heads, decoder
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up = nn.Linear(width, model.feed_forward)
        self.down = nn.Linear(model.feed_forward, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 + decoder))
        if decoder:
            self.q, self.kv = nn.Linear(width, width), nn.Linear(width, 2 * width)
            self.cross = nn.Linear(width, width)

    def attend(self, parts: tuple[Tensor, ...], mask: Tensor | None) -> Tensor:
        q, k, v = (part.view(*part.shape[:2], self.heads, -1).transpose(1, 2) for part in parts)
        y = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
        return y.transpose(1, 2).flatten(2)

    def forward(self, x: Tensor, memory: Tensor | None, mask: Tensor) -> Tensor:
        y = self.attend(self.qkv(x).chunk(3, -1), None if self.decoder else mask)
        x = self.norms[0](x + functional.dropout(self.out(y), DROPOUT))
        if self.decoder:
            y = self.attend((self.q(x), *self.kv(memory).chunk(2, -1)), mask)
            x = self.norms[2](x + functional.dropout(self.cross(y), DROPOUT))
        y = self.down(functional.silu(self.up(x)))
        x = self.norms[1](x + functional.dropout(y, DROPOUT))
        return x


class Cost(nn.Linear):
    def forward(self, y: Tensor, labels: Tensor) -> Tensor:
        logits = functional.linear(y, self.weight, self.bias)
        return functional.cross_entropy(logits, labels, reduction="sum", label_smoothing=SMOOTHING)


class Transformer(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(Layer(model, decoder=False) for _ in range(model.depth))
        self.decoder = nn.ModuleList(Layer(model, decoder=True) for _ in range(model.depth))
        self.cost = Cost(model.width, model.vocabulary)
        angles = torch.arange(LONGEST)[:, None] * torch.logspace(0, -4, model.width // 2)
        self.signals = torch.cat([angles.sin(), angles.cos()], 1)

    def embed(self, ids: Tensor) -> Tensor:
        x = functional.embedding(ids.clamp(min=0), self.cost.weight)
        x = x * math.sqrt(self.signals.shape[1]) + self.signals[: ids.shape[1]]
        return functional.dropout(x, DROPOUT)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        mask = (source >= 0)[:, None, None, :]
        memory, y = self.embed(source), self.embed(functional.pad(target[:, :-1], (1, 0)))
        for layer in self.encoder:
            memory = layer(memory, None, mask)
        for layer in self.decoder:
            y = layer(y, memory, mask)
        loss: Tensor = self.cost(y.flatten(0, 1), target.flatten())
        return loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with src.txt, trg.txt and vocab.txt")
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("words", type=int, help="source tokens in a batch")
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--compile", action="store_true", help="each layer, and the loss")
    arguments = parser.parse_args()
    device = arguments.device
    # cuDNN's attention builds a plan for each new shape, and few batches share one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch._dynamo.config.recompile_limit = 64

    batches = read_batches(arguments.data, arguments.words)
    words = sum(int((target != PADDING).sum()) for _, target in batches)
    batches = [[side.to(device) for side in batch] for batch in batches]
    with torch.device(device):
        model = Transformer(MODELS[arguments.model])
    for part in [*model.encoder, *model.decoder, model.cost] if arguments.compile else []:
        part.compile(dynamic=True)
    adam = torch.optim.Adam(model.parameters(), 1e-5, (0.9, 0.98), 1e-9, fused=True)

    for _ in range(2):  # The first pass warms up on the very same shapes.
        start = time.perf_counter()
        for source, target in batches:
            adam.zero_grad()
            with torch.autocast(device, torch.bfloat16):
                loss = model(source, target)
            loss.backward()
            adam.step()
        if not math.isfinite(model.cost.bias.sum().item()):  # This waits for the device.
            raise RuntimeError("the weights are no longer finite")
    rate = words / (time.perf_counter() - start)
    print(rate, torch.cuda.max_memory_allocated() / 2**30 if device == "cuda" else math.nan)


if __name__ == "__main__":
    main()
