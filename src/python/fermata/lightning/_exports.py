"""Lets `ModelCheckpoint` go on after a resume, with the folder and the file names that it had."""

import functools
import json

from lightning.pytorch.callbacks import ModelCheckpoint

from fermata._checkpointer import Checkpointer
from fermata._types import Value

# Lightning doesn't restore these.
_UNSAVED = [
    "current_score",
    "_last_global_step_saved",
    "_last_checkpoint_saved",
    "_defer_save_until_validation",
]


def _kept_models(callback: Value) -> list[str]:
    paths = callback.best_model_path, callback.last_model_path, *callback.best_k_models
    return [path for path in paths if path]


class Exports:
    """A kill may come between an export and the run's next save. The resume then makes that export
    again, and would put "-v1" in its name. So the store's `exports.log` numbers the run's own
    files, and one that is ahead of the run doesn't count as being in the way."""

    def __init__(self, trainer: Value, checkpointer: Checkpointer) -> None:
        self._trainer = trainer
        self._checkpointer = checkpointer
        self._log = checkpointer.folder / "exports.log"
        self._count = 0
        # Their folder will be in the logger's, which is a new one at each start.
        self._without_folder = [one for one in self._callbacks() if one.dirpath is None]
        checkpointer.attach("exports.log", self._log)
        default = (trainer.loggers and trainer.loggers[0].save_dir) or trainer.default_root_dir
        for number, callback in enumerate(self._callbacks()):
            kept = functools.partial(_kept_models, callback)
            checkpointer.attach(f"best-{number}", callback.dirpath or default, kept)

    def _callbacks(self) -> list[Value]:
        return [one for one in self._trainer.callbacks if isinstance(one, ModelCheckpoint)]

    def watch(self, saved_checkpoint: Value) -> None:
        for callback in self._callbacks():
            saved = saved_checkpoint and saved_checkpoint["callbacks"].get(callback.state_key)
            if saved and callback in self._without_folder:
                callback.dirpath = saved["dirpath"]
            callback.file_exists = functools.partial(self._is_in_the_way, callback.file_exists)
            callback._save_checkpoint = functools.partial(self._export, callback._save_checkpoint)

    def unwatch(self) -> None:
        for callback in self._callbacks():
            for name in "file_exists", "_save_checkpoint":
                callback.__dict__.pop(name, None)

    def state(self) -> Value:
        callbacks = {
            callback.state_key: {
                name: vars(callback)[name] for name in _UNSAVED if name in vars(callback)
            }
            for callback in self._callbacks()
        }
        return {"count": self._count, "callbacks": callbacks}

    def restore(self, saved: Value) -> None:
        self._count = saved["count"]
        for callback in self._callbacks():
            callback.__dict__.update(saved["callbacks"].get(callback.state_key, {}))

    def _is_in_the_way(self, exists: Value, path: Value, trainer: Value) -> bool:
        if not exists(path, trainer):
            return False
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        entries = (line.partition(" ") for line in lines)
        numbers = [int(number) for number, _, name in entries if name == json.dumps(str(path))]
        return bool(trainer.strategy.broadcast(min(numbers, default=-1) < self._count))

    def _export(self, save: Value, trainer: Value, path: str) -> None:
        if trainer.is_global_zero:
            with self._log.open("a") as log:
                log.write(
                    f"\n{self._count} {json.dumps(str(path))}"
                )  # A kill may cut a line short.
        self._count += 1
        save(trainer, path)
        self._checkpointer.request_save()
