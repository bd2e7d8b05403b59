"""Trainers with one fault each, as people write them. Usage: faulty_trainers.py CLASS FOLDER"""

import contextlib
import json
import os
import random
import signal
import sys
import time

from toy_trainer import State, Trainer, WithLoader, main, write_atomically


class NeverLoads(Trainer):
    def load(self) -> None:
        pass


class LoadsAndThenResets(Trainer):
    """It builds its model after the load, and keeps its checkpoint until the end."""

    def load(self) -> None:
        fresh = self.state()
        super().load()
        if self.step < self.steps:
            self.restore(fresh)


class LoadsAnotherName(Trainer):
    """It saves only for a stop, and under a name that it never looks for."""

    def save_is_due(self) -> bool:
        return False

    def save(self) -> None:
        write_atomically(self.folder / "interrupted.json", json.dumps(self.state()))


class ExitsWithoutSaving(Trainer):
    def stop(self) -> None:
        sys.exit(143)


class FlushesOnlyItsMetricsAtAStop(ExitsWithoutSaving):
    def load(self) -> None:
        super().load()
        path = self.folder / "metrics.csv"
        rows = path.read_text().splitlines(True) if path.exists() else []
        write_atomically(path, "".join(rows[: self.step]))
        self.metrics = path.open("a", buffering=1)

    def update(self) -> None:
        super().update()
        self.metrics.write(f"{self.step},{self.weight}\n")


class WritesOnlyANoteAtAStop(Trainer):
    def load(self) -> None:
        super().load()
        if (self.folder / "note").exists():
            print((self.folder / "note").read_text())

    def stop(self) -> None:
        write_atomically(self.folder / "note", "preempted")
        sys.exit(143)


class SavesInPlace(Trainer):
    def save(self) -> None:
        self.checkpoint.write_text(json.dumps(self.state()))


class HidesATornCheckpoint(SavesInPlace):
    def load(self) -> None:
        with contextlib.suppress(ValueError):
            super().load()


class SavesInPlaceForAStop(Trainer):
    def stop(self) -> None:
        self.checkpoint.write_text(json.dumps(self.state()))
        sys.exit(143)


class RemovesTheOldCheckpointFirst(Trainer):
    def save(self) -> None:
        self.checkpoint.unlink(missing_ok=True)
        super().save()


class LosesItsCheckpointButReadsANote(RemovesTheOldCheckpointFirst, WritesOnlyANoteAtAStop):
    def save(self) -> None:
        super().save()
        if not (self.folder / "note").exists():
            write_atomically(self.folder / "note", "has saved")

    def stop(self) -> None:
        Trainer.stop(self)


class RemovesItsLinkBeforeMakingItAgain(Trainer):
    def save(self) -> None:
        print("step", self.step)
        write_atomically(self.folder / f"{self.step}.json", json.dumps(self.state()))
        self.checkpoint.unlink(missing_ok=True)
        self.checkpoint.symlink_to(f"{self.step}.json")


class ResumesFromAnUnfinishedFolder(Trainer):
    def save(self) -> None:
        folder = self.folder / f"checkpoint-{self.step:03}"
        folder.mkdir(exist_ok=True)
        write_atomically(folder / "state.json", json.dumps(self.state()))

    def load(self) -> None:
        if folders := sorted(self.folder.glob("checkpoint-*")):
            self.restore(json.loads((folders[-1] / "state.json").read_text()))


class LeavesALockFile(Trainer):
    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self.on_sigterm())
        (self.folder / "running").touch(exist_ok=False)
        try:
            super().run()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            (self.folder / "running").unlink()


class SavesTwoFilesOneByOne(Trainer):
    def save(self) -> None:
        write_atomically(self.folder / "weight.json", json.dumps(self.weight))
        super().save()

    def restore(self, state: State) -> None:
        super().restore(state | {"weight": json.loads((self.folder / "weight.json").read_text())})


class LosesItsGenerator(Trainer):
    def restore(self, state: State) -> None:
        super().restore(state)
        self.random = random.Random(self.seed)


class LosesItsGeneratorAndEvaluates(LosesItsGenerator):
    """Its last checkpoint is its model, and its accuracy is the same either way."""

    def finish(self) -> None:
        time.sleep(0.05)
        write_atomically(self.folder / "results.json", json.dumps({"accuracy": 2 / 3}))


class HasNoSeedAndEvaluates(LosesItsGeneratorAndEvaluates):
    seed = None


class SavesAveragedWeightsInAValidation(Trainer):
    def update(self) -> None:
        super().update()
        print("step", self.step)
        if self.step % 20 == 19:
            live, self.weight = self.weight, self.weight / 2
            for _ in range(15):
                time.sleep(0.01)
                if self.stopping:
                    self.stop()
            self.weight = live


class LosesItsOptimizer(Trainer):
    def restore(self, state: State) -> None:
        super().restore(state | {"momentum": 0.0})


class LosesItsBestScore(Trainer):
    """The weight overshoots, so the best model is an early one."""

    best = float("-inf")

    def update(self) -> None:
        super().update()
        if self.step % 5 == 0 and self.weight > self.best:
            self.best = self.weight
            write_atomically(self.folder / "best.json", json.dumps(self.weight))


class SavesInItsHandler(Trainer):
    def on_sigterm(self) -> None:
        self.stop()


class RepeatsRowsOfItsMetrics(Trainer):
    def update(self) -> None:
        super().update()
        with (self.folder / "metrics.csv").open("a") as metrics:
            metrics.write(f"{self.step},{self.weight}\n")


class TrustsATornResult(Trainer):
    def finish(self) -> None:
        (self.folder / "result.txt").write_text(repr(self.weight))

    def run(self) -> None:
        if not (self.folder / "result.txt").exists():
            super().run()


class HasNoSeed(Trainer):
    seed = None

    def finish(self) -> None:
        super().finish()
        write_atomically(self.folder / "done", f"{self.step} steps")


class HasNoHandler(Trainer):
    def start(self) -> None:
        pass


class IgnoresItsFlag(Trainer):
    def stop(self) -> None:
        pass


class WaitsForAnUploadAtAStop(Trainer):
    def stop(self) -> None:
        time.sleep(60)
        super().stop()


class ExitsWithZeroAtAStop(Trainer):
    def stop(self) -> None:
        self.save()
        self.finish()
        sys.exit(0)


class DiesWithItsLoader(WithLoader):
    """As in PyTorch, the worker takes the default action, and its death raises in the parent."""

    def set_up_worker(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    def stop(self) -> None:
        time.sleep(0.05)
        if os.waitid(os.P_PID, self.worker, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            raise RuntimeError("the loader's worker was killed by a signal")
        super().stop()


class OrphansItsLoader(WithLoader):
    def is_needed(self, parent: int) -> bool:
        signal.signal(signal.SIGTERM, lambda *_: os.getppid() != parent and os._exit(0))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        return True


if __name__ == "__main__":
    main(globals())
