"""Trains with DDP or FSDP2, and keeps the best score of a validation:

fermata run -- torchrun --nproc-per-node 2 several_ranks.py FOLDER ddp|fsdp [EPOCHS]
"""

import os
import sys

import torch
import torch.distributed as dist
from plain_loop import Spirals, classifier
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, DistributedSampler

import fermata


def main(folder: str, kind: str, epochs: str = "30") -> None:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(1)
    model = classifier().to(device)
    if kind == "fsdp":
        fully_shard(model, mesh=dist.init_device_mesh(device.type, (dist.get_world_size(),)))
    else:
        model = torch.nn.parallel.DistributedDataParallel(model)
    torch.manual_seed(2 + dist.get_rank())  # Each rank has its own dropout.
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    data = Spirals()
    loader = DataLoader(data, batch_size=30, sampler=DistributedSampler(data))
    validation_loader = DataLoader(data, batch_size=500)

    best = {"accuracy": 0.0}
    run = fermata.Run(folder, model=model, optimizer=optimizer, best=best, stop_file="STOP")
    for epoch in run.epochs(int(epochs)):
        model.train()
        for _, (points, arms) in run.enumerate(loader):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(points.to(device)), arms.to(device)).backward()
            optimizer.step()

        model.eval()
        right = 0
        with torch.no_grad():
            for points, arms in run.interruptible(validation_loader):
                right += (model(points.to(device)).argmax(1).cpu() == arms).sum().item()
        best["accuracy"] = max(best["accuracy"], right / len(data))
        if dist.get_rank() == 0:
            print(f"Epoch {epoch}: accuracy {right / len(data):.3f}", flush=True)

    if dist.get_rank() == 0:
        print(f"Best accuracy: {best['accuracy']:.3f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
