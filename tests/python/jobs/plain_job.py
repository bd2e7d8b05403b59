"""The drills' job as a loop of its own."""

import torch
from task import (
    ACCUMULATION,
    BATCH,
    EPOCHS,
    FOLDER,
    SAVE_EVERY,
    WORKERS,
    Data,
    Net,
    optimize,
    seed,
    write_result,
)

import fermata

seed()
model = Net()
optimizer, scheduler = optimize(model)
loader = torch.utils.data.DataLoader(Data(), BATCH, shuffle=True, num_workers=WORKERS)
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
write_result(model)
