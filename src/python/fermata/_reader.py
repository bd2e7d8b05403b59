"""Chooses the source for whatever a user iterates over, and reads a loop's batches from it."""

import contextlib
import itertools
import weakref
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import NamedTuple

from fermata import _arrays, _generators, _log
from fermata._carryover import Carryover, Carryovers
from fermata._data_loader import LoaderSource
from fermata._position import Place, Position
from fermata._source import Batches, Cursor, Pass, Source
from fermata._streams import IterableSource
from fermata._types import Value, is_a
from fermata.errors import InputError

# A loader that the script builds for each epoch must not pile up, with its persistent workers.
_MOST_SOURCES = 4


def source_for(batches: Value) -> Source:
    if is_a(batches, "tqdm", "tqdm"):
        return _ProgressBarSource(batches)
    if is_a(batches, "torch.utils.data", "DataLoader"):
        iterates_as = type(batches).__iter__.__qualname__
        if iterates_as in ("DataLoader.__iter__", "StatefulDataLoader.__iter__"):
            return LoaderSource(batches)
    if isinstance(batches, Sequence) or _arrays.is_array(batches):
        return _SequenceSource(batches)
    return IterableSource(batches)


def _keeper_in(batches: Value) -> Value:
    """Returns the user's own object that may keep something from pass to pass."""
    if is_a(batches, "tqdm", "tqdm"):
        return _keeper_in(batches.iterable)
    if not is_a(batches, "torch.utils.data", "DataLoader"):
        return batches
    if is_a(batches.dataset, "torch.utils.data", "IterableDataset"):
        return batches.dataset
    is_plain = batches.batch_sampler is None or batches.batch_size is not None
    return batches.sampler if is_plain else batches.batch_sampler


class _SequenceSource:
    def __init__(self, batches: Value) -> None:
        self._batches = batches

    def read(self, this_pass: Pass) -> Batches:
        length, start = len(self._batches), this_pass.start
        data = {"type": type(self._batches).__name__, "length": length}
        this_pass.require_same_data(data)
        is_in_memory = type(self._batches) in (list, tuple) or _arrays.is_array(self._batches)
        order = _generators.seed_from(_glimpse(self._batches)) if is_in_memory else None
        if start and start["detail"] != order:
            _log.warn(
                "The batches differ from those that this epoch began with, so some may be seen "
                "twice; if the script shuffles a list in place, give that list to the run"
            )
        for index in range(start["done"] if start else 0, length):
            cursor = Cursor(done=index + 1, length=length, data=data, seeds={}, detail=order)
            yield self._batches[index], cursor

    def close(self) -> None:
        pass


def _glimpse(value: Value, depth: int = 0) -> Value:
    """Returns the first few numbers and texts within a value."""
    if isinstance(value, int | float | str):
        return value
    if _arrays.is_array(value) and value.ndim == 0:
        return value.item()
    if isinstance(value, dict):
        value = list(value.values())
    if depth < 4 and (isinstance(value, list | tuple) or _arrays.is_array(value)):
        return [_glimpse(item, depth + 1) for item in value[:3]]
    return value.item() if is_a(value, "numpy", "number") else None


class _ProgressBarSource:
    """Reads what is inside `tqdm(loader)`, and moves the bar itself."""

    def __init__(self, bar: Value) -> None:
        self._bar = bar
        self._source = source_for(bar.iterable)

    def read(self, this_pass: Pass) -> Batches:
        with self._bar, contextlib.closing(self._source.read(this_pass)) as batches:
            for batch, cursor in batches:
                self._bar.update(cursor["done"] - self._bar.n)
                yield batch, cursor

    def close(self) -> None:
        self._source.close()


class Fetched(NamedTuple):
    batch: Value
    cursor: Cursor
    # How many passes of the loop have come before the batch's.
    passes: int


class Reader:
    """Serves the loops of a `Run`, one at a time."""

    def __init__(
        self, position: Position, generators: Mapping[str, Value], should_leave: Callable[[], bool]
    ) -> None:
        self.carryovers = Carryovers()
        # The samplers and streams of this epoch's loops so far, by their class.
        self._alike: dict[type, list[weakref.ref[Value]]] = {}
        self._position = position
        self._generators = generators
        self._should_leave = should_leave
        self._sources: dict[int, tuple[Value, Source]] = {}
        self._loop: Generator[Fetched, None, None] | None = None

    def begin_epoch(self) -> None:
        self._alike.clear()
        self.carryovers.begin_epoch()

    def begin_loop(
        self, batches: Value, place: Place, goes_round: bool
    ) -> Generator[Fetched, None, None]:
        carryover = self.carryovers[self._number_among_alike(batches)]
        self._loop = self._read(batches, place, goes_round, carryover)
        return self._loop

    def end_loop(self) -> None:
        """A variable may keep a loop's generator alive after a `break`."""
        if self._loop:
            self._loop.close()

    def close(self) -> None:
        self.end_loop()
        while self._sources:
            _, (_, source) = self._sources.popitem()
            source.close()

    def _number_among_alike(self, batches: Value) -> int:
        """A resume finds the same number, as it is given the data of the loops that it skips."""
        data = _keeper_in(batches)
        if self._position.depth == 1 or not type(data).__weakrefoffset__:
            return 0
        alike = self._alike.setdefault(type(data), [])
        if not any(one() is data for one in alike):
            alike.append(weakref.ref(data))
        return next(number for number, one in enumerate(alike) if one() is data)

    def _source_of(self, batches: Value) -> Source:
        if id(batches) not in self._sources:
            if len(self._sources) == _MOST_SOURCES:
                self._sources.pop(next(iter(self._sources)))[1].close()
            self._sources[id(batches)] = batches, source_for(batches)
        return self._sources[id(batches)][1]

    def _read(
        self, batches: Value, place: Place, goes_round: bool, carryover: Carryover
    ) -> Generator[Fetched, None, None]:
        source, start = self._source_of(batches), place.cursor
        # A stream with a state may be at its very end, and only find that out now.
        may_be_empty = start is None
        first_epoch = self._position.epoch()
        series = str(self._position.key()[0]) if self._position.depth > 1 else None
        if goes_round:
            first_epoch += self._position.extra_passes - place.passes
        for number in itertools.count(place.passes):
            key = self._position.key(), number
            this_pass = Pass(
                first_epoch + number,
                key,
                start,
                carryover,
                self._should_leave,
                self._generators,
                series,
            )
            is_empty = start is None
            with contextlib.closing(source.read(this_pass)) as reading:
                for batch, cursor in reading:
                    is_empty = False
                    yield Fetched(batch, cursor, number)
            if not goes_round:
                return
            if is_empty and not may_be_empty:
                raise InputError(f"the data has no batch left, after {place.done} in this loop")
            start, may_be_empty = None, False
