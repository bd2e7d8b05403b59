"""Trains a small classifier in a loop of its own: python plain_loop.py FOLDER"""

import hashlib
import sys

import torch

import fermata


class Spirals(torch.utils.data.Dataset):
    """Points on three spirals, which get new noise each time that they are drawn."""

    def __len__(self) -> int:
        return 600

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        radius, arm = index / len(self), index % 3
        angle = torch.tensor(5 * radius + 2.1 * arm)
        return radius * torch.stack([angle.cos(), angle.sin()]) + 0.02 * torch.randn(2), arm


def classifier() -> torch.nn.Module:
    nn = torch.nn
    return nn.Sequential(nn.Linear(2, 256), nn.ReLU(), nn.Dropout(0.1), nn.Linear(256, 3))


def main() -> None:
    torch.manual_seed(1)
    model = classifier()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    loader = torch.utils.data.DataLoader(Spirals(), batch_size=30, shuffle=True, num_workers=2)

    run = fermata.Run(sys.argv[1], model=model, optimizer=optimizer, save_every=500)
    for epoch in run.epochs(30):
        for i, (points, arms) in run.enumerate(loader):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(points), arms)
            loss.backward()
            optimizer.step()
            if i == 0 and epoch % 5 == 0:
                print(f"Epoch {epoch}: loss {loss.item():.4f}", flush=True)

    weights = torch.nn.utils.parameters_to_vector(model.parameters()).tolist()
    print("Weights:", hashlib.sha256(repr(weights).encode()).hexdigest()[:16])


if __name__ == "__main__":
    main()
