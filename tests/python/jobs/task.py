"""The job that the drills train: dropout, shuffling, random augmentation in two workers,
accumulation over four batches, and a cosine schedule."""

import os
import random
import sys
from pathlib import Path

import numpy as np
import torch

FOLDER = Path(sys.argv[1])
SAMPLES, EPOCHS, BATCH, ACCUMULATION, SAVE_EVERY, WORKERS = 256, 3, 8, 4, 5, 2


class Data(torch.utils.data.Dataset):
    def __init__(self, samples: int = SAMPLES) -> None:
        self.points = torch.randn(samples, 32, generator=torch.Generator().manual_seed(0))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor | int]:
        noise = torch.randn(32) + np.random.rand() + random.random()
        return {"x": self.points[index] + 0.1 * noise, "labels": index % 4}


class Net(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        nn = torch.nn
        self.layers = nn.Sequential(
            nn.Linear(32, 1024), nn.ReLU(), nn.Dropout(0.2), nn.Linear(1024, 4)
        )

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": torch.nn.functional.cross_entropy(self.layers(x), labels)}


def seed() -> None:
    torch.set_num_threads(1)
    random.seed(1)
    np.random.seed(1)
    torch.manual_seed(1)


def optimize(
    model: torch.nn.Module,
) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    return optimizer, torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 24)


def write_result(model: torch.nn.Module) -> None:
    weights = {
        name: tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
        for name, tensor in model.state_dict().items()
    }
    if os.environ.get("RANK", "0") == "0":
        torch.save(weights, FOLDER / "result.pt")
