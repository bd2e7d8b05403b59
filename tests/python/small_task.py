"""A model and data for the tests, which draw from every global generator."""

import random
from collections.abc import Callable

import numpy as np
import torch

Batch = dict[str, torch.Tensor]


def sample(index: int) -> Batch:
    noise = torch.randn(6) + np.random.randn() + random.random()
    return {
        "x": noise + index / 10,
        "labels": torch.tensor(index % 3),
        "index": torch.tensor(index),
    }


class Data(torch.utils.data.Dataset):
    def __init__(self, length: int = 40) -> None:
        self.length = length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Batch:
        return sample(index)


def network(width: int = 50) -> torch.nn.Module:
    nn = torch.nn
    return nn.Sequential(
        nn.Linear(6, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.2), nn.Linear(width, 3)
    )


def model_and_optimizer(width: int = 50) -> tuple[torch.nn.Module, torch.optim.Optimizer]:
    model = network(width)
    return model, torch.optim.AdamW(model.parameters(), 0.01)


def loss_of(model: torch.nn.Module, batch: Batch) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(
        model(batch["x"] * np.random.uniform(1, 2)), batch["labels"]
    )


def update(
    model: torch.nn.Module, optimizer: torch.optim.Optimizer, batch: Batch, tick: Callable[[], None]
) -> float:
    optimizer.zero_grad()
    loss = loss_of(model, batch)
    loss.backward()
    tick()
    optimizer.step()
    return loss.item()
