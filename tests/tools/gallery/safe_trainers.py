"""Trainers that are safe, each in its own style. Usage: safe_trainers.py CLASS FOLDER"""

import atexit
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

from toy_trainer import State, Trainer, WithLoader, main, write_atomically

__all__ = ["Trainer", "WithLoader"]


class StartsAndEndsSlowly(Trainer):
    """Its imports take longer than its work, and a different time in each start."""

    steps = 30

    def start(self) -> None:
        time.sleep(random.uniform(0.2, 0.6))
        super().start()
        atexit.register(time.sleep, 0.1)
        atexit.register(signal.signal, signal.SIGTERM, signal.SIG_DFL)

    def update(self) -> None:
        super().update()
        print(f"{time.time()} step {self.step}: weight {self.weight:.3e}")


class PreparesItsDataOnce(Trainer):
    def load(self) -> None:
        if not (self.folder / "tokens").exists():
            for shard in range(80):
                time.sleep(0.008)
                print("tokenizing shard", shard)
                if self.stopping:
                    sys.exit(143)
            write_atomically(self.folder / "tokens", "1 2 3")
        super().load()


class ValidatesAfterEachSave(Trainer):
    """A stop leaves the validation, and has nothing new to save."""

    def update(self) -> None:
        if self.step % 20 == 10:
            for _ in range(15):
                time.sleep(0.01)
                if self.stopping:
                    sys.exit(143)
        super().update()
        print("step", self.step)


class SavesOnlyForAStop(Trainer):
    """It is silent too, and ends with an evaluation that it doesn't leave at a stop."""

    def save_is_due(self) -> bool:
        return self.step == self.steps

    def finish(self) -> None:
        time.sleep(0.15)
        super().finish()


class LeavesAnEarlierCheckpoint(Trainer):
    """Its last periodic save is some steps before its end, and a stop may replace that."""

    steps = 69


class KeepsTheLastFoldersByTheClock(Trainer):
    saved_at = time.monotonic()

    def folders(self) -> list[Path]:
        return sorted(self.folder.glob("step-*"))

    def save_is_due(self) -> bool:
        return time.monotonic() - self.saved_at > 0.1

    def save(self) -> None:
        draft = Path(tempfile.mkdtemp(dir=self.folder))
        (draft / "state.json").write_text(json.dumps(self.state()))
        (draft / "note.txt").write_text(f"Saved at step {self.step}")
        draft.rename(self.folder / f"step-{self.step:03}")
        for old in self.folders()[:-2]:
            shutil.rmtree(old)
        self.saved_at = time.monotonic()

    def load(self) -> None:
        if self.folders():
            self.restore(json.loads((self.folders()[-1] / "state.json").read_text()))


class SavesInTheBackground(Trainer):
    """Its checkpoint has a time in it, too."""

    writer: threading.Thread | None = None

    def state(self) -> State:
        return super().state() | {"time": time.time()}

    def wait(self) -> None:
        if self.writer:
            self.writer.join()

    def save(self) -> None:
        self.wait()
        text = json.dumps(self.state())
        self.writer = threading.Thread(target=write_atomically, args=(self.checkpoint, text))
        self.writer.start()

    def finish(self) -> None:
        self.wait()
        super().finish()


class RaisesTheSignalAgain(Trainer):
    def stop(self) -> None:
        self.save()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)


class KeepsAJournal(Trainer):
    """It appends each step to a file that stays open, so a stop has nothing to save."""

    def load(self) -> None:
        self.journal = (self.folder / "journal").open("ab+", buffering=0)
        self.journal.seek(0)
        whole, newline, _ = self.journal.read().rpartition(b"\n")
        self.journal.truncate(len(whole + newline))
        if whole:
            self.restore(json.loads(whole.rpartition(b"\n")[2]))

    def save_is_due(self) -> bool:
        return True

    def save(self) -> None:
        self.journal.write(json.dumps(self.state()).encode() + b"\n")
        print("step", self.step, file=sys.stderr)


if __name__ == "__main__":
    main(globals())
