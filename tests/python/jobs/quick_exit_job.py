"""Starts three ranks many times, which exit right after a collective. Prints their statuses."""

import os
import sys

import torch
import torch.distributed as dist

import fermata

folder, statuses = sys.argv[1], set()
for start in range(16):
    children = []
    for rank in range(3):
        if child := os.fork():
            children.append(child)
            continue
        dist.init_process_group("gloo", f"file://{folder}/ranks{start}", rank=rank, world_size=3)
        sys.setswitchinterval(10)  # Gloo's threads then get the GIL only when it is offered.
        list(fermata.Run(f"{folder}/run").steps(1))
        if start % 2:
            dist.all_reduce(torch.ones(1))
        world = dist.group.WORLD  # As a DDP model does, this keeps the group's threads alive.
        dist.destroy_process_group()
        sys.exit(0)
    statuses |= {os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children}
print(*statuses)
