"""`Run`, which makes a training loop of your own safe to preempt."""

import builtins
import contextlib
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from types import TracebackType
from typing import TypeVar

from fermata import _generators, _log, _ranks, _signals, _workers
from fermata._carryover import Carryovers
from fermata._checkpointer import Checkpointer
from fermata._draws import Draws
from fermata._gradients import Gradients
from fermata._position import Place, Position
from fermata._reader import Fetched, Reader
from fermata._saved_state import SavedState
from fermata._slots import Slot, slots_for
from fermata._structure import Structure
from fermata._types import Value
from fermata._workers import Interrupted
from fermata.errors import Exit, InputError
from fermata.options import Duration, Options, PathLike

Item = TypeVar("Item")


class Run:
    """Restores a training from `folder`, saves it there, and ends the process after a stop.

        run = fermata.Run("checkpoints", model=model, optimizer=optimizer)
        for epoch in run.epochs(10):
            for i, batch in run.enumerate(loader):
                ...

    Every keyword that isn't one of `Options` names a part of the state: an object with `state_dict`
    and `load_state_dict`, an array, a random generator, or a dict, list or dataclass of your own
    values. Each is restored in place. With several ranks, those that `replicated` names are written
    only by the leader, as the parameters of DDP and their optimizer's state are anyway.

    The run finishes when its outermost loop ends, or else its `with` block. Any method may raise an
    `Exit`. One thread at a time may use a run, but any may call the two that make a request.
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        save_every: int = Options.save_every,
        save_interval: Duration = Options.save_interval,
        keep_every: int = Options.keep_every,
        keep_last: int = Options.keep_last,
        time_limit: Duration | None = None,
        stop_file: PathLike | None = None,
        grace: Duration = Options.grace,
        lock_wait: Duration = Options.lock_wait,
        snapshot_bytes: int | None = None,
        mirror: PathLike | None = None,
        mirror_files: Collection[PathLike] = (),
        mirror_timeout: Duration = Options.mirror_timeout,
        preemption_notice: str | None = None,
        replicated: Collection[str] = (),
        **state: object,
    ) -> None:
        options = Options(
            save_every=save_every,
            save_interval=save_interval,
            keep_every=keep_every,
            keep_last=keep_last,
            time_limit=time_limit,
            stop_file=stop_file,
            grace=grace,
            lock_wait=lock_wait,
            snapshot_bytes=snapshot_bytes,
            mirror=mirror,
            mirror_files=mirror_files,
            mirror_timeout=mirror_timeout,
            preemption_notice=preemption_notice,
        )
        generators = {name: one for name, one in state.items() if _generators.is_generator(one)}
        self._position = Position()
        self._reader = Reader(self._position, generators, self._should_leave_wait)
        self._tasks: list[tuple[int, Callable[[], object]]] = []
        self._due_tasks: list[int] = []
        self._is_in_with_block = False
        self._may_leave_wait = False
        self._has_updated = False  # Since the last boundary of an undisturbed run.
        self._restored_late: list[str] = []
        with _log.logging_failure():
            slots = _slots_for(state, replicated)
            modules = {name: slot.module for name, slot in slots.items() if slot.module is not None}
            optimizers = {name: slot.optimizer for name, slot in slots.items() if slot.optimizer}
            self._gradients = Gradients(optimizers)
            slots["run-structure"] = Structure(modules, optimizers).slot
            slots["run-gradients"] = self._gradients.slot
            slots["run-position"] = Slot(self._get_position, self._put_position)
            self._checkpointer = Checkpointer(folder, options)
            self._checkpointer.draws = Draws(generators)
            self._checkpointer.add(slots)
            self._checkpointer.open(self._load)
        self.resumed = self._checkpointer.saved is not None
        """Whether the folder had a checkpoint."""
        self._begin_stretch()
        if self._position.has_arrived:  # No loop had begun, so all from here on is done afresh.
            self._checkpointer.saved = None
            self._checkpointer.mark()

    @property
    def updates(self) -> int:
        """The number of updates so far, in this process and before it."""
        return self._checkpointer.updates

    @property
    def stop_requested(self) -> bool:
        """Whether this rank has been told to stop. The loops obey that by themselves."""
        return self._checkpointer.stop_requested

    def request_stop(self) -> None:
        """Stops all ranks after the update in flight, with status 143."""
        self._checkpointer.request_stop()

    def request_save(self) -> None:
        """Saves after the update in flight."""
        self._checkpointer.request_save()

    def epochs(self, count: int | None = None) -> Iterator[int]:
        """Takes the place of `range(count)` for the loop over epochs. None means without end."""
        with self._loop(may_nest=True) as place:
            while not place.ended and (count is None or place.done < count):
                self._begin_stretch()
                if not self._checkpointer.saved:
                    self._checkpointer.mark()
                self._reader.begin_epoch()
                yield place.done
                self._reader.end_loop()
                if self._position.end_epoch(place):
                    self._count_stray_step()
                else:
                    self._end_body()
                    self._gradients.forget_steps()  # They may have come before the last backward.
                self._pass_boundary()

    def steps(self, count: int | None = None) -> Iterator[int]:
        """Takes the place of `range(count)` for a loop over steps that has no data loader."""
        with self._loop() as place:
            while not place.ended and (count is None or place.done < count):
                self._has_updated = False
                yield place.done
                self._position.end_body(place)
                if self._end_body() and place.done != count:
                    self._pass_boundary()

    def enumerate(
        self, batches: Iterable[Item], count: int | None = None
    ) -> Iterator[tuple[int, Item]]:
        """Takes the place of `enumerate(batches)`, for a `DataLoader` or any other iterable.

        With a `count`, it gives that many batches, and goes round the data as often as that takes.
        """
        with (
            self._loop() as place,
            contextlib.closing(
                self._reader.begin_loop(batches, place, count is not None)
            ) as source,
        ):
            is_first = True
            while not place.ended and (count is None or place.done < count):
                # There is no save after a loop's last batch. A resume from there would run the code
                # that follows without the loop's variables. So the save may have to wait until
                # another batch has come.
                is_between_updates = is_first or self._checkpointer.has_uncounted_update
                length = place.cursor and place.cursor["length"]
                if count is not None or (place.cursor and length and place.cursor["done"] < length):
                    self._pass_boundary_if_due()
                fetched = self._fetch(source, is_between_updates, is_first)
                if fetched is None:
                    place.end()
                    break
                self._pass_boundary_if_due()
                is_first = False
                self._has_updated = False
                yield place.done, fetched.batch
                self._position.end_body(place, fetched.cursor, fetched.passes)
                self._end_body()

    def every(self, updates: int, task: Callable[[], object]) -> None:
        """Calls `task`, such as a validation, after each multiple of this many updates."""
        if updates < 1:
            raise ValueError(f"a task can't run every {updates} updates")
        self._tasks.append((updates, task))

    def interruptible(self, batches: Iterable[Item]) -> Iterator[Item]:
        """Lets a stop leave a validation's loop. The resume then runs the validation again.

        It works between the run's loops, and in a task of `every`. All ranks must run the loop,
        though with any number of batches.
        """
        for batch in batches:
            self._checkpointer.leave_if_stopped()
            yield batch
        while self._checkpointer.leave_if_stopped(is_busy=False):
            pass

    def finish(self) -> None:
        """Saves the run as finished. It is needed only after a `break` from the outermost loop."""
        if (error := sys.exc_info()[1]) is not None:
            if not isinstance(error, Exit):
                _log.warn("The run is not saved as finished, since an exception is being handled")
            self._close()
        elif not self._position.is_finished:
            self._finish()

    def __enter__(self) -> "Run":
        self._is_in_with_block = True
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._is_in_with_block = False
        self._finish() if error is None else self._close()

    def _finish(self) -> None:
        try:
            with self._checkpointer.ending_on_failure():
                self._checkpointer.open()
                self._position.finish()
                if self._checkpointer.saved:
                    self._arrive()
                if self._gradients.take_step() and not self._has_updated:
                    self._checkpointer.note_update()
                self._has_updated = False
                self._checkpointer.finish()
        finally:
            self._close()

    def _close(self) -> None:
        self._checkpointer.close()
        self._gradients.unwatch()
        self._reader.close()

    def _get_position(self) -> Value:
        return {
            "loops": self._position.saved(),
            "extra_passes": self._position.extra_passes,
            "has_updated": self._has_updated,
            "due_tasks": self._due_tasks,
            "carryover": self._reader.carryovers.saved(),
        }

    def _put_position(self, saved: Value) -> None:
        self._position.aim_at(saved["loops"])
        self._position.extra_passes = saved["extra_passes"]
        self._has_updated, self._due_tasks = saved["has_updated"], saved["due_tasks"]
        self._reader.carryovers = Carryovers(saved["carryover"])

    def _load(self, saved: SavedState) -> None:
        self._gradients.accepts_saved = saved.ranks == _ranks.count()
        slots = self._checkpointer.slots
        saved.require_objects(slots)
        # An optimizer that has gained groups must wait until it has them again.
        grown = [
            name
            for name, slot in slots.items()
            if slot.optimizer and saved.has_more_groups(name, slot.optimizer)
        ]
        self._restored_late = [*grown, "run-gradients"]
        now = [name for name in slots if name not in (*self._restored_late, "run-structure")]
        self._checkpointer.restore(*now)
        self._checkpointer.watch(*(name for name in now if name != "run-position"))

    def _begin_stretch(self) -> None:
        """Call it before code that is outside the innermost loops. A save keeps the generators'
        states from the first and the last such stretch at each depth."""
        depth, number = self._position.stretch()
        if not self._checkpointer.saved:
            earlier = self._checkpointer.draws.earlier
            for place in list(earlier):
                if tuple(map(int, place.split("."))) > (depth, 0):
                    del earlier[place]
        self._checkpointer.pass_place(f"{depth}.{number}")

    def _arrive(self) -> None:
        self._checkpointer.restore("run-structure")
        self._checkpointer.restore(*self._restored_late)
        self._checkpointer.arrive()
        if self._due_tasks:
            self._run_due_tasks()
            self._checkpointer.boundary()

    @contextlib.contextmanager
    def _loop(self, may_nest: bool = False) -> Iterator[Place]:
        checkpointer = self._checkpointer
        with checkpointer.ending_on_failure():
            checkpointer.open()
            checkpointer.drop_mark()
            self._reader.end_loop()
            _signals.catch_again()
            _workers.shield()
            self._gradients.watch()
            if self._position.depth == 0:
                checkpointer.prepare_ranks()
            with self._position.loop(may_nest) as place:
                if not checkpointer.saved:
                    self._count_stray_step()
                    self._pass_boundary_if_due()
                elif self._position.has_arrived:
                    self._gradients.take_step()
                    self._arrive()
                yield place
            self._begin_stretch()
            if checkpointer.saved:
                return
            if self._position.depth == 0 and not self._is_in_with_block:
                self._finish()
            else:
                checkpointer.mark()

    def _end_body(self) -> bool:
        """Returns whether the body has made an update."""
        is_update = self._gradients.end_body()
        if is_update:
            self._count_update()
        return is_update

    def _count_stray_step(self) -> None:
        """Counts a step that came after a loop, or before a `break`. All steps between two
        boundaries are one update."""
        if self._gradients.take_step() and not self._has_updated:
            self._count_update()

    def _count_update(self) -> None:
        self._has_updated = True
        self._checkpointer.note_update()
        if self._tasks:
            tasks = builtins.enumerate(self._tasks)
            self._due_tasks = [index for index, (period, _) in tasks if self.updates % period == 0]
            self._run_due_tasks()

    def _run_due_tasks(self) -> None:
        while self._due_tasks:
            if self._due_tasks[0] >= len(self._tasks):
                raise InputError("a task of run.every was due at the stop, but this run lacks it")
            self._checkpointer.mark()
            self._tasks[self._due_tasks[0]][1]()
            self._checkpointer.drop_mark()
            self._due_tasks = self._due_tasks[1:]

    def _pass_boundary_if_due(self) -> None:
        if self._checkpointer.has_uncounted_update:
            self._pass_boundary()

    def _pass_boundary(self) -> None:
        self._has_updated = False
        self._checkpointer.boundary()

    def _should_leave_wait(self) -> bool:
        return self._may_leave_wait and self._checkpointer.stop_requested

    def _fetch(
        self, source: Iterator[Fetched], is_between_updates: bool, is_first: bool
    ) -> Fetched | None:
        """Other ranks can't be left alone in an update. So they give up only the wait for a loop's
        first batch, which may be long, and they vote on that."""
        is_alone = self._checkpointer.rank_count == 1
        self._may_leave_wait = is_between_updates and (is_alone or is_first)
        fetched, was_interrupted = None, False
        try:
            fetched = next(source, None)
        except Interrupted:
            was_interrupted = True
        if is_first and not is_alone:
            was_interrupted = bool(_ranks.agree([was_interrupted])[0])
        if was_interrupted:
            self._checkpointer.leave()
        return fetched


def _slots_for(state: dict[str, object], replicated: Collection[str]) -> dict[str, Slot]:
    for name in state:
        if not name.isidentifier():
            raise InputError(f"{name!r} can't name a part of the state, as it isn't an identifier")
    slots = slots_for(state)
    for name in [replicated] if isinstance(replicated, str) else replicated:
        if name not in slots:
            raise InputError(f"replicated names '{name}', which is no part of the state")
        slots[name].replicated = True
    return slots
