"""What the trainers for Lightning and Hugging Face share."""

import collections
import contextlib
import dataclasses
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from fermata import _ranks
from fermata._carryover import Carryover
from fermata._checkpointer import Checkpointer
from fermata._inspection import length_of
from fermata._reader import source_for
from fermata._saved_state import SavedState
from fermata._source import Cursor, Pass, looking_ahead
from fermata._types import Value
from fermata._workers import Interrupted
from fermata.errors import InputError
from fermata.options import Options, PathLike

_finished: collections.Counter[str] = collections.Counter()


def require_hooks(framework: Value, hooks: Mapping[Value, Sequence[str]]) -> None:
    for owner, names in hooks.items():
        for name in names:
            if not hasattr(owner, name):
                raise InputError(
                    f"{framework.__name__} {framework.__version__} has no {owner.__name__}.{name}, "
                    "which Fermata needs; install a version that its manual lists"
                )


def refuse(reasons: Mapping[str, object]) -> None:
    for name, is_in_use in reasons.items():
        if is_in_use:
            raise InputError(f"{name} can't be used with Fermata's Trainer")


@contextlib.contextmanager
def store_for(options: Options, output_folder: PathLike) -> Iterator[tuple[Path, Options]]:
    """A script may train several times. Each time gets its own store and mirror, or all but the
    first would find themselves finished."""
    first = os.fspath(options.folder or os.path.join(output_folder, "fermata"))  # noqa: PTH118
    if "://" in first:
        raise InputError(
            f"checkpoints need a folder of a file system, not '{first}'; set Options.folder"
        )
    first = os.path.realpath(first)
    number = _finished[first] + 1
    if number > 1 and options.mirror:
        options = dataclasses.replace(
            options, mirror=f"{os.fspath(options.mirror).rstrip('/')}/{number}"
        )
    yield Path(f"{first}-{number}" if number > 1 else first), options
    _finished[first] += 1


def require_same_run(saved: SavedState, names: Sequence[str]) -> None:
    saved.require_objects(names)
    if saved.ranks != _ranks.count():
        raise InputError(
            f"{saved.where} is of {saved.ranks} ranks, and a Trainer's count of steps in an epoch "
            f"can't be carried over to {_ranks.count()}"
        )


class LoaderPosition(TypedDict):
    # The batches of this epoch, and the passes that are complete: a short loader may go round.
    count: int
    passes: int
    cursor: Cursor | None


_START = LoaderPosition(count=0, passes=0, cursor=None)


class ExactLoader:
    """Stands in for a training's loader. It has batches only from `begin_epoch` to `end_epoch`.

    A trainer asks for no more batches than the loader's length. One that `looks_ahead` still lets
    the data find its end, as persistent workers do anyway.
    """

    def __init__(
        self,
        loader: Value,
        checkpointer: Checkpointer,
        may_leave: Callable[[], bool],
        reading: Value = None,
        looks_ahead: bool = False,
    ) -> None:
        self._loader = loader
        self._source = source_for(loader if reading is None else reading)
        self._checkpointer = checkpointer
        self._may_leave = may_leave
        self._looks_ahead = looks_ahead and not getattr(reading, "persistent_workers", False)
        self._has_skipped = False
        self._epoch: tuple[int, int, Carryover] | None = None
        self._positions = collections.deque([_START], maxlen=4)  # A trainer may read ahead.
        self._batches: Value = None

    def __len__(self) -> int:
        return len(self._loader)

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_") or name in ("state_dict", "load_state_dict", "set_epoch"):
            raise AttributeError(name)
        return getattr(self._loader, name)

    @property
    def original(self) -> Value:
        return self._loader

    @property
    def has_begun(self) -> bool:
        return self._batches is not None

    def begin_epoch(
        self, epoch: int, index: int, carryover: Carryover, start: LoaderPosition | None
    ) -> None:
        self.end_epoch()
        self._epoch = epoch, index, carryover
        self._positions.append(start or _START)

    def end_epoch(self) -> None:
        if self._batches:
            self._batches.close()
        self._batches = self._epoch = None
        self._positions.clear()

    def close(self) -> None:
        self.end_epoch()
        self._source.close()

    def position_after(self, count: int | None = None) -> LoaderPosition:
        known = reversed(self._positions)
        return next((one for one in known if count is None or one["count"] <= count), _START)

    def skip(self, count: int) -> LoaderPosition:
        """Reads batches that a checkpoint of the framework's own has behind it. The next iteration
        goes on with the same pass."""
        for _ in itertools.islice(self, count):
            self._checkpointer.leave_if_stopped()
        self._has_skipped = True
        return self.position_after()

    def __iter__(self) -> Iterator[Value]:
        if self._epoch is None:
            return iter(())
        if self._has_skipped:
            self._has_skipped = False
            return iter(self._batches)
        start = self._positions[-1]
        if self._batches:
            self._batches.close()
            start = LoaderPosition(count=start["count"], passes=start["passes"] + 1, cursor=None)
        self._batches = self._read(start, *self._epoch)
        return iter(self._batches)

    def _should_leave(self) -> bool:
        """Other ranks can't be left alone in an update."""
        return self._checkpointer.stop_requested and _ranks.count() == 1 and self._may_leave()

    def _read(
        self, start: LoaderPosition, epoch: int, index: int, carryover: Carryover
    ) -> Iterator[Value]:
        key = epoch, index, start["passes"]
        this_pass = Pass(epoch, key, start["cursor"], carryover, self._should_leave, series="")
        batches = self._source.read(this_pass)
        if self._looks_ahead:
            length = length_of(self._loader)
            batches = looking_ahead(batches, this_pass, lambda cursor: cursor["done"] == length)
        try:
            with contextlib.closing(batches):
                for count, (batch, cursor) in enumerate(batches, start["count"] + 1):
                    self._positions.append(
                        {"count": count, "passes": start["passes"], "cursor": cursor}
                    )
                    yield batch
        except Interrupted:
            self._checkpointer.leave()
