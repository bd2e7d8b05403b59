"""A small trainer that is safe to preempt. The gallery's trainers each change one part of it."""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path
from typing import Any

State = dict[str, Any]


def write_atomically(path: Path, text: str) -> None:
    temporary = path.with_name(path.name + ".tmp")
    temporary.write_text(text)
    temporary.replace(path)


class Trainer:
    """Fits one weight by momentum descent on noisy data. It is silent, and saves periodically."""

    steps = 60
    seed: int | None = 1

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoint = folder / "checkpoint.json"
        self.stopping = False
        self.step = 0
        self.weight = self.momentum = 0.0
        self.random = random.Random(self.seed)

    def state(self) -> State:
        numbers = {"step": self.step, "weight": self.weight, "momentum": self.momentum}
        return numbers | {"random": self.random.getstate()[1]}

    def restore(self, state: State) -> None:
        self.step, self.weight, self.momentum = state["step"], state["weight"], state["momentum"]
        self.random.setstate((3, tuple(state["random"]), None))

    def save(self) -> None:
        write_atomically(self.checkpoint, json.dumps(self.state()))

    def load(self) -> None:
        if self.checkpoint.exists():
            self.restore(json.loads(self.checkpoint.read_text()))

    def on_sigterm(self) -> None:
        self.stopping = True

    def start(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self.on_sigterm())
        write_atomically(self.folder / "config.json", json.dumps({"rate": 0.01}))

    def update(self) -> None:
        gradient = self.weight - self.random.uniform(2, 4)
        time.sleep(0.01)
        self.momentum = 0.9 * self.momentum + gradient
        self.weight -= 0.01 * self.momentum
        self.step += 1

    def save_is_due(self) -> bool:
        return self.step % 10 == 0

    def stop(self) -> None:
        self.save()
        sys.exit(143)

    def finish(self) -> None:
        write_atomically(self.folder / "result.txt", repr(self.weight))

    def run(self) -> None:
        self.start()
        self.load()
        while self.step < self.steps:
            self.update()
            if self.stopping:
                self.stop()
            if self.save_is_due():
                self.save()
        self.finish()


class WithLoader(Trainer):
    """Takes each batch from a forked worker, which outlasts SIGTERM and follows its parent."""

    def start(self) -> None:
        super().start()
        self.batches, write_end = os.pipe()
        parent = os.getpid()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        self.worker = os.fork()
        if self.worker == 0:
            self.set_up_worker()
            while self.is_needed(parent):
                os.write(write_end, b"x" * 100)
                time.sleep(1)
            os._exit(0)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    def set_up_worker(self) -> None:
        pass

    def is_needed(self, parent: int) -> bool:
        return os.getppid() == parent

    def update(self) -> None:
        os.read(self.batches, 1)
        super().update()

    def run(self) -> None:
        try:
            super().run()
        finally:
            os.kill(self.worker, signal.SIGKILL)


def main(trainers: dict[str, Any]) -> None:
    """Runs the trainer that the first argument names, in the folder that the second names."""
    trainers[sys.argv[1]](Path(sys.argv[2])).run()
