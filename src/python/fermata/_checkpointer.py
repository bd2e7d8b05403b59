"""Saves, restores and stops a run through the C++ component. `Run` and both trainers build on it.

Its owner calls `note_update` after each update, and `boundary` wherever the state is whole.
"""

import atexit
import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import NoReturn, TypeVar

from fermata import _arrays, _capture, _core, _ddp, _log, _ranks, _shards, _signals, _workers
from fermata._capture import Capture, File
from fermata._draws import Draws
from fermata._encoding import Encoded
from fermata._saved_state import SavedState
from fermata._slots import Slot, parameters_of
from fermata._types import Json, Value
from fermata.errors import Exit, InputError, SaveError, Stopped
from fermata.options import Options, PathLike

Result = TypeVar("Result")

_open: dict[Path, "Checkpointer"] = {}


class Checkpointer:
    def __init__(
        self, folder: PathLike, options: Options, before_capture: Callable[[], None] = lambda: None
    ) -> None:
        if "://" in os.fspath(folder):
            raise InputError(f"checkpoints need a folder of a file system, not '{folder}'")
        self.folder = Path(os.path.realpath(folder))
        self._options = options._native()
        self._before_capture = before_capture
        self._began = time.monotonic()
        self._thread = threading.current_thread()
        self._native: _core.Run | None = None
        self._ending: Exit | None = None
        self._is_open = False
        self.rank_count = _ranks.count()
        self.slots: dict[str, Slot] = {}
        self.draws = Draws({})
        self._has_worked = False
        # The checkpoint that this process resumes, until the program has got back to its position.
        self.saved: SavedState | None = None
        self._first_signatures: dict[str, str] = {}
        self._watched: dict[str, tuple[Json, list[Hashable]]] = {}
        self._wrappers: list[Value] = []
        self._has_uncounted_update = False
        self._mark: Capture | None = None
        self._files: list[File] = []
        self._selections: dict[str, tuple[Path, Callable[[], Iterable[PathLike]]]] = {}

    def attach(
        self, name: str, path: PathLike, only: Callable[[], Iterable[PathLike]] | None = None
    ) -> None:
        """Sends a file or folder to the mirror too, if there is one. Call it before `open`. At each
        save, `only` returns the paths that matter within the folder."""
        root = Path(os.path.realpath(path))
        self._options.mirror.attach(name, root, only is not None)
        if only and self._options.mirror.destination:
            self._selections[name] = root, only

    def add(self, slots: Mapping[str, Slot]) -> None:
        """Adds to the state, and refuses at once what can't be saved."""
        for name, slot in slots.items():
            state = Encoded(name, slot.get())
            self._first_signatures[name] = _capture.signature(state)
            self._options.state_bytes += _expected_bytes(slot, state)
        self.slots.update(slots)

    def open(self, load: Callable[[SavedState], None] | None = None) -> None:
        """Locks the folder, and passes its newest intact checkpoint to `load`, if there is one."""
        if self._ending:
            raise self._ending
        if self._is_open:
            return
        earlier = _open.get(self.folder)
        if earlier and earlier._thread is self._thread:
            earlier.close()  # An exception has left it behind, as in a notebook.

        def load_generation(generation: _core.Generation) -> None:
            if load:
                self.saved = SavedState(generation)
                try:
                    self.draws.load(self.saved.generators())
                    load(self.saved)
                finally:
                    self.saved.generation = generation.for_later()

        self._native = None
        self._is_open = True
        _open.setdefault(self.folder, self)
        _signals.catch(self.request_stop)
        _workers.shield()
        try:
            self._native = _core.Run(
                self.folder,
                self._current_options(),
                self._save,
                load_generation,
                _pass_on,
                _ranks.agree,
            )
        except BaseException as error:
            self._fail(error)

    def _current_options(self) -> _core.RunOptions:
        options = self._options
        options.ranks.rank, options.ranks.count = _ranks.rank(), _ranks.count()
        options.ranks.on_this_machine = _ranks.on_this_machine()
        self.rank_count = _ranks.count()
        if options.time_limit:  # A run that is opened again has used some of it.
            spent, self._began = time.monotonic() - self._began, time.monotonic()
            options.time_limit = max(
                options.time_limit - timedelta(seconds=spent), timedelta(milliseconds=1)
            )
        return options

    def restore(self, *names: str) -> None:
        """Loads these objects from `saved`."""
        assert self.saved
        self.saved.restore({name: self.slots[name] for name in names}, self._first_signatures)

    def watch(self, *names: str) -> None:
        """Notes what these objects are like now, for `arrive`."""
        self._watched.update({name: self.stamp(name) for name in names})

    def arrive(self) -> None:
        """Call it when the program is back at the saved position. The code on the way there has run
        twice, so this loads the generators again, and each watched object that has changed.
        """
        assert self.saved
        changed = [name for name, stamp in self._watched.items() if stamp != self.stamp(name)]
        self.saved.restore({name: self.slots[name] for name in changed}, None)
        self.draws.go_on_from_save()
        for name, saved in self.saved.objects().items():
            self._first_signatures[name] = saved["first_signature"]
        self.saved = None
        self._watched.clear()
        atexit.unregister(_explain_missing_variable)
        atexit.register(_explain_missing_variable)

    def pass_place(self, place: str) -> None:
        """Call it before code that a resume runs again, so that it draws the same numbers."""
        self.draws.repeat(place) if self.saved else self.draws.record(place)

    def stamp(self, name: str) -> tuple[Json, list[Hashable]]:
        state = Encoded(name, self.slots[name].get())
        return state.tree, _capture.stamps_of(state)

    def prepare_ranks(self) -> None:
        """Call it before the first update, once the model has been wrapped."""
        if _ranks.count() != self.rank_count:
            raise InputError("call init_process_group before creating the run, and keep its group")
        self._wrappers = _ddp.wrappers()
        # The order in which they were found may differ between ranks.
        for ddp in sorted(self._wrappers, key=_ddp.sort_key):
            _ddp.settle_buckets(ddp)

    @property
    def updates(self) -> int:
        return (self._native.updates if self._native else 0) + self._has_uncounted_update

    @property
    def has_uncounted_update(self) -> bool:
        return self._has_uncounted_update

    @property
    def stop_requested(self) -> bool:
        return self._native is not None and self._native.stop_requested

    def request_stop(self, signal: int = 0) -> None:
        if self._is_open and self._native:
            self._native.request_stop(signal)

    def request_save(self) -> None:
        if self._is_open and self._native:
            self._native.request_save()

    def note_update(self) -> None:
        """The next `boundary` or `finish` counts it."""
        self._has_uncounted_update = True
        self._mark = None

    def mark(self) -> None:
        """Keeps this moment's state, to be saved if a stop leaves the validation that follows."""
        self._mark = self._capture()
        self._mark.freeze()

    def drop_mark(self) -> None:
        self._mark = None

    def boundary(self) -> None:
        """Saves if that is due. After a stop, it saves and raises `Stopped`."""
        self._mark = None
        self._has_worked = True
        if not self._count(or_other_work=True):
            self._end()

    def _count(self, or_other_work: bool) -> bool:
        assert self._native
        _signals.check()
        if self._has_uncounted_update:
            self._has_uncounted_update = False
            return self._call(self._native.after_update)
        return self._call(self._native.after_other_work) if or_other_work else True

    def leave_if_stopped(self, is_busy: bool = True) -> bool:
        """Gives up a validation after a stop, if the state from before it can still be saved.

        All ranks call it equally often. It returns whether any of them `is_busy`.
        """
        if not self._is_open:
            return is_busy
        _signals.check()
        stopped, any_is_busy = _ranks.agree([self.stop_requested, is_busy])
        if stopped:
            # Before the position is reached, there is nothing new to save.
            if self._mark and not self._mark.is_intact():
                self._mark = None
            if not _ranks.agree([not (self.saved or self._mark)])[0]:
                self.leave()
        return bool(any_is_busy)

    def leave(self) -> NoReturn:
        """Ends a run that all ranks know to be stopped. It saves only if there is new work."""
        self._count(or_other_work=False)
        self._end()
        raise AssertionError("the run was not stopped")

    def finish(self) -> None:
        """Saves the finished run, and gives the folder and the signals back."""
        self._mark = None
        has_worked = self._has_worked or self._has_uncounted_update
        self._count(or_other_work=False)
        self._end()
        if self.updates and not has_worked:
            _log.info(f"The run in '{self.folder}' has nothing left to train")

    def _end(self) -> None:
        assert self._native
        if status := self._call(self._native.finish):
            reason = self._native.stop_reason()
            line = f"Stopped by {reason} at update {self.updates}; the same command resumes the run"
            _log.info(line)
            self._fail(Stopped(line, status))
        if signal := self.close():
            raise Stopped("stopped just after the run had finished", 128 + signal)

    def _call(self, method: Callable[[], Result]) -> Result:
        if self._ending:
            raise self._ending
        try:
            return method()
        except BaseException as error:
            self._fail(error)
        finally:
            self._files = []

    @contextlib.contextmanager
    def ending_on_failure(self) -> Iterator[None]:
        """Ends the run properly if its owner raises an `Exit`."""
        try:
            yield
        except Exit as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> NoReturn:
        if self._ending:
            raise self._ending
        if not isinstance(error, Exit):
            self.close()
            raise error
        self._ending = error
        signal = self.close(exiting=True)
        if isinstance(error, Stopped) and not self._native and signal:
            self._ending = Stopped(error.message, 128 + signal)
        if self._native:
            self._native.guard_exit(error.status)
        if not _open:
            _workers.end_all()
        with _log.logging_failure():
            raise self._ending

    def close(self, exiting: bool = False) -> int:
        """Saves nothing. Returns the stop signal that has come, or 0."""
        if not self._is_open:
            return 0
        self._is_open = False
        self._mark = None
        if self._native:
            self._native.close()
        if _open.get(self.folder) is self:
            del _open[self.folder]
        if not _open:
            _workers.unshield()
        return _signals.release(self.request_stop, exiting)

    def _capture(self) -> Capture:
        self._before_capture()
        return Capture(self.slots, self.draws.to_json())

    def _save(self) -> list[tuple[str, bytes, list[_arrays.Memory]]]:
        try:
            capture = self._mark or self._capture()
        except InputError as error:
            raise SaveError(error.message) from None
        assert self._native
        for attachment, (root, only) in self._selections.items():
            paths = {Path(os.path.realpath(path)) for path in only()}
            inner = [path.relative_to(root) for path in paths if root in path.parents]
            self._native.select(attachment, inner)
        self._files = capture.files(self._first_signatures, self._wrappers)
        return [
            (name, start, list(map(_arrays.memory_of, arrays)))
            for name, start, arrays in self._files
        ]


def _expected_bytes(slot: Slot, state: Encoded) -> int:
    """An optimizer makes its state only at its first step."""
    arrays = list(state.arrays.values())
    if slot.optimizer and not arrays:
        defaults = slot.optimizer.defaults
        moments = 2 if "betas" in defaults else 1 if defaults.get("momentum") else 0
        arrays = [one for one in parameters_of(slot.optimizer) if one.requires_grad] * moments
    return sum(_arrays.size_of(_shards.local_part(array)) for array in arrays)


def _pass_on(is_warning: bool, line: bytes) -> None:
    (_log.warn if is_warning else _log.info)(os.fsdecode(line))


def _explain_missing_variable() -> None:
    if isinstance(getattr(sys, "last_value", None), NameError):
        _log.warn(
            "A resumed loop that has no batch left sets none of its variables; keep what the code "
            "after it needs in a dict of the run's state, or give it a value before the loop"
        )


@atexit.register
def _close_all() -> None:
    for checkpointer in list(_open.values()):
        checkpointer.close(exiting=True)
        if not hasattr(sys, "last_value"):
            _log.warn(
                f"The run in '{checkpointer.folder}' was left unfinished, so the same command "
                "would train again from its last checkpoint; after a break, call run.finish()"
            )


os.register_at_fork(after_in_child=_open.clear)
