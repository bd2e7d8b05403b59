"""Checks the Python package on a device: python3 gpu_check.py cuda. scripts/gpu-check runs it."""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import torch

import fermata

DEVICE = torch.device(sys.argv[1])


def train(folder: Path, stop_at: int | None = None) -> list[torch.Tensor]:
    """Has mixed precision, a strided and a tied weight, and work on a stream of its own."""
    torch.manual_seed(1)
    nn = torch.nn
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.Flatten(), nn.Linear(288, 2048), nn.Dropout(0.2),
        nn.Linear(2048, 2048), nn.Linear(2048, 2048),
    ).to(DEVICE, memory_format=torch.channels_last)  # fmt: skip
    model[5].weight = model[4].weight
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    scaler = torch.amp.GradScaler(DEVICE.type, growth_interval=3)
    noise = torch.Generator(DEVICE).manual_seed(2)
    total = torch.zeros(1 << 22, dtype=torch.bfloat16, device=DEVICE)
    loader = torch.utils.data.DataLoader(
        torch.randn(24, 3, 8, 8), 4, shuffle=True, num_workers=2, pin_memory=DEVICE.type == "cuda"
    )
    side = torch.Stream(DEVICE)
    run = fermata.Run(
        folder,
        save_every=2,
        model=model,
        optimizer=optimizer,
        scaler=scaler,
        noise=noise,
        total=total,
    )
    for _ in run.epochs(2):
        for _, images in run.enumerate(loader):
            optimizer.zero_grad()
            with torch.autocast(DEVICE.type, torch.bfloat16):
                loss = model(images.to(DEVICE)).square().mean()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            with torch.cuda.stream(side if DEVICE.type == "cuda" else None):
                total += torch.rand(len(total), generator=noise, device=DEVICE)
            if run.updates == stop_at:
                os.kill(os.getpid(), signal.SIGTERM)
    return [*model.state_dict().values(), total]


def check_exact_resume(folder: Path) -> None:
    whole = train(folder / "whole")
    for update in 2, 5, 8:
        try:
            train(folder / "stopped", update)
        except fermata.Stopped:
            continue
        sys.exit(f"SIGTERM at update {update} didn't stop the run")
    if not all(map(torch.equal, whole, train(folder / "stopped"))):
        sys.exit("the resumed run has other bits than the undisturbed one")
    print("Three stops and resumes give the undisturbed bits")


def time_one_gigabyte(folder: Path) -> None:
    state = [torch.rand(25_000_000, device=DEVICE) for _ in range(10)]
    for _ in fermata.Run(folder, save_every=100, state=state).steps(300):
        time.sleep(0.02)  # The log has the time for which each save has stalled this.
    loaded, start = [torch.empty_like(tensor) for tensor in state], time.perf_counter()
    run = fermata.Run(folder, state=loaded)
    print(f"Loading 1 GB took {time.perf_counter() - start:.3f} s")
    if list(run.steps(300)) or not all(map(torch.equal, state, loaded)):
        sys.exit("the state of 1 GB has not come back")


if __name__ == "__main__":
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    with tempfile.TemporaryDirectory() as scratch:
        check_exact_resume(Path(scratch))
        time_one_gigabyte(Path(scratch, "large"))
