"""A job for spot machines, on one rank or with FSDP. Its arguments are its folder, its last update
and perhaps its mirror."""

import os
import sys
import time

import torch
import torch.distributed as dist
from task import FOLDER, Data, Net, seed, write_result
from torch.distributed.fsdp import fully_shard

import fermata

seed()
model = Net()
data = Data()
sampler = None
if "RANK" in os.environ:
    dist.init_process_group("gloo")
    fully_shard(model, mesh=dist.device_mesh.init_device_mesh("cpu", (dist.get_world_size(),)))
    sampler = torch.utils.data.DistributedSampler[object](data)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
loader = torch.utils.data.DataLoader(data, 8, shuffle=not sampler, sampler=sampler)
run = fermata.Run(
    FOLDER / "checkpoints",
    save_every=25,
    mirror=next(iter(sys.argv[3:]), None),
    preemption_notice=os.environ.get("CLOUD"),
    model=model,
    optimizer=optimizer,
    ballast=torch.randn(500_000),
)
for _, batch in run.enumerate(loader, int(sys.argv[2])):
    model(**batch)["loss"].backward()
    optimizer.step()
    optimizer.zero_grad()
    time.sleep(0.004)  # A real update takes longer than this model's.
    print(f"Up. {run.updates + 1} ", flush=True)
write_result(model)
