"""The jobs of python_bench.py: python_job.py MODE FOLDER. Each prints lines of "NAME SECONDS"."""

import atexit
import os
import shutil
import signal
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy  # noqa: F401 (A job that uses it pays for its generator too.)
import torch
import torch.distributed.checkpoint

import fermata

FOLDER = Path(sys.argv[2])
MILLION = 10**6


def report(name: str, seconds: float) -> None:
    print(name, seconds, flush=True)


def gigabyte() -> tuple[torch.nn.Module, torch.optim.Optimizer]:
    """The weights and Adam's two moments have 1.0 GB together, in 480 large tensors."""
    model = torch.nn.Sequential(*(torch.nn.Linear(1024, 509) for _ in range(160)))
    return model, torch.optim.AdamW(model.parameters(), fused=True)


def update(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter) if parameter.grad is None else parameter.grad
    optimizer.step()


def time_stop() -> None:
    model, optimizer = gigabyte()
    atexit.register(report, "atexit", 0)
    run = fermata.Run(FOLDER / "run", model=model, optimizer=optimizer)
    try:
        for step in run.steps():
            if step == 20:
                os.kill(os.getpid(), signal.SIGTERM)
            update(model, optimizer)
            ended = time.perf_counter()
    finally:
        report("stop", time.perf_counter() - ended)


def time_stalls() -> None:
    """Each way saves three times. The first of each is left out, as it has memory to get."""
    model, optimizer = gigabyte()
    stalls: dict[str, list[float]] = {"fermata": [], "async_save": [], "torch.save": []}
    run = fermata.Run(FOLDER / "run", model=model, optimizer=optimizer)
    asked = None
    for step in run.steps(8):
        if asked:
            stalls["fermata"].append(time.perf_counter() - asked)
            while not (FOLDER / f"run/{step // 2:08}").exists():
                time.sleep(0.05)
        update(model, optimizer)
        time.sleep(1)
        if step % 2 and step < 7:
            run.request_save()
        asked = time.perf_counter() if step % 2 else None
    for _ in range(3):
        start = time.perf_counter()
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        done = torch.distributed.checkpoint.async_save(
            state, checkpoint_id=FOLDER / "dcp", no_dist=True
        )
        stalls["async_save"].append(time.perf_counter() - start)
        done.result()
        shutil.rmtree(FOLDER / "dcp")
        (FOLDER / "state.pt").unlink(missing_ok=True)
        os.sync()
        start = time.perf_counter()
        with (FOLDER / "state.pt").open("wb") as file:
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, file)
            file.flush()
            os.fsync(file.fileno())
        stalls["torch.save"].append(time.perf_counter() - start)
    for name, times in stalls.items():
        report(name, statistics.mean(times[1:]))


def time_load(by_fermata: bool) -> None:
    """It takes what `time_stalls` has left, up to the first step that could follow."""
    model, optimizer = gigabyte()
    start = time.perf_counter()
    if by_fermata:
        with fermata.Run(FOLDER / "run", model=model, optimizer=optimizer) as run:
            list(run.steps(8))
            report("load", time.perf_counter() - start)
    else:
        state = torch.load(FOLDER / "state.pt")
        report("torch.load", time.perf_counter() - start)
        del state  # Freeing it is no part of the load.


def time_resumes() -> None:
    loader = torch.utils.data.DataLoader(range(MILLION), 32, shuffle=True)
    for percent in 1, 99:
        for is_timed in False, True:
            start = time.perf_counter()
            try:
                run = fermata.Run(FOLDER / f"at{percent}")
                for i, _ in run.enumerate(loader):
                    if is_timed:
                        report(f"resume{percent}", time.perf_counter() - start)
                    if i >= len(loader) * percent // 100:
                        run.request_stop()
            except fermata.Stopped:
                pass


class Noisy:
    """Unlike a `TensorDataset`, it has to be seeded for each batch."""

    def __len__(self) -> int:
        return 6400

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.randn(32)


def time_steps() -> None:
    """A plain loop and a run's take turns. Each step is 10 ms of work, so only what comes on top is
    timed: getting the next batch, and a step of an optimizer that has nothing to do."""
    torch.set_num_threads(1)
    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4)))
    real, inputs = torch.optim.AdamW(model.parameters()), torch.randn(8, 512)
    tensors = torch.utils.data.TensorDataset(torch.randn(6400, 32))
    for case, (data, workers) in enumerate([(tensors, 0), (Noisy(), 0), (Noisy(), 1)]):
        loaders = [
            torch.utils.data.DataLoader(data, 16, shuffle=True, num_workers=workers)
            for _ in range(2)
        ]
        optimizers = [torch.optim.SGD([torch.zeros(1)]) for _ in range(2)]
        run = fermata.Run(FOLDER / f"steps{case}", model=model, optimizer=optimizers[1])
        loops = [enumerate(loaders[0]), run.enumerate(loaders[1])]
        times: list[list[float]] = [[], []]
        for turn in [0, 1] * len(loaders[0]):
            start = time.perf_counter()
            real.zero_grad()
            model(inputs).sum().backward()
            real.step()
            while (ended := time.perf_counter()) < start + 0.01:
                pass
            if times[turn]:
                optimizers[turn].step()
            next(loops[turn])
            times[turn].append(time.perf_counter() - ended)
        run.finish()
        report(f"plain{case}", statistics.median(times[0]))
        report(f"step{case}", statistics.median(times[1]))


MODES: dict[str, Callable[[], None]] = {
    "stop": time_stop,
    "stalls": time_stalls,
    "load": lambda: time_load(by_fermata=True),
    "torch.load": lambda: time_load(by_fermata=False),
    "resumes": time_resumes,
    "steps": time_steps,
}
if __name__ == "__main__":
    MODES[sys.argv[1]]()
