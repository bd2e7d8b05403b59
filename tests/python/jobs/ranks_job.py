"""The drills' job on several ranks. Its second argument is ddp or fsdp."""

import sys

import torch
import torch.distributed as dist
from task import (
    ACCUMULATION,
    BATCH,
    EPOCHS,
    FOLDER,
    SAMPLES,
    SAVE_EVERY,
    WORKERS,
    Data,
    Net,
    optimize,
    seed,
    write_result,
)
from torch.distributed.fsdp import fully_shard

import fermata

dist.init_process_group("gloo")
seed()
net = Net()
torch.manual_seed(100 + dist.get_rank())
if sys.argv[2] == "fsdp":
    model = fully_shard(
        net, mesh=dist.device_mesh.init_device_mesh("cpu", (dist.get_world_size(),))
    )
else:
    model = torch.nn.parallel.DistributedDataParallel(net)
optimizer, scheduler = optimize(model)
data = Data(SAMPLES * dist.get_world_size())
loader = torch.utils.data.DataLoader(
    data, BATCH, sampler=torch.utils.data.DistributedSampler(data), num_workers=WORKERS
)
run = fermata.Run(
    FOLDER, save_every=SAVE_EVERY, model=model, optimizer=optimizer, scheduler=scheduler
)
for _ in run.epochs(EPOCHS):
    for i, batch in run.enumerate(loader):
        model(**batch)["loss"].backward()
        if (i + 1) % ACCUMULATION == 0:
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
write_result(net)
dist.destroy_process_group()
