"""Reads batches from an iterable that has no index, by its `state_dict` or else by skipping."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import TypedDict

from fermata import _generators, _inspection, _log, _ranks, _watch
from fermata._generators import Seeding
from fermata._inspection import length_of
from fermata._source import Batches, Cursor, Pass
from fermata._types import Json, Value
from fermata._workers import Interrupted
from fermata.errors import InputError


class StreamPosition(TypedDict):
    done: int
    state: Value
    # A last batch that is short has found the end, where a stream may set its state back.
    is_at_end: bool
    # What a worker that persists would have for its next pass, if this one ended here.
    carryover: Value


def starting_with(state: Value, carryover: Value = None) -> StreamPosition:
    return {"done": 0, "state": state, "is_at_end": False, "carryover": carryover}


def start_after(iterable: Value, position: StreamPosition) -> StreamPosition:
    """Returns what the next pass goes on from. A stream with epochs of its own starts afresh."""
    state = None if hasattr(iterable, "set_epoch") else position["state"]
    return starting_with(state, position["carryover"])


def is_stateful(iterable: Value) -> bool:
    return hasattr(iterable, "state_dict") and hasattr(iterable, "load_state_dict")


def state_of(iterable: Value) -> Value:
    return copy.deepcopy(iterable.state_dict()) if is_stateful(iterable) else None


def position_of(iterable: Value, done: int, is_at_end: bool) -> StreamPosition:
    return {"done": done, "state": state_of(iterable), "is_at_end": is_at_end, "carryover": None}


@contextlib.contextmanager
def prepared(iterable: Value, this_pass: Pass, size: Value, ranks: int) -> Iterator[_watch.Watch]:
    watch = _watch.Watch(iterable, this_pass, size, ranks)
    if is_stateful(iterable):
        _inspection.set_epoch([iterable], this_pass.epoch)
        yield watch
    else:
        with watch.during_pass():
            yield watch


def own_generators(iterable: Value, leaving_out: Mapping[str, Value]) -> dict[str, Value]:
    parts = _inspection.parts_of("data", iterable, list(leaving_out.values()))
    return {} if is_stateful(iterable) else _inspection.generators_among(parts)


def log_skipping(iterable: Value, batches: int) -> None:
    if batches and not is_stateful(iterable):
        name = type(iterable).__name__
        _log.info(f"Skipping {batches} batches of {name}, since it has no state_dict to resume by")


def read_stream(
    iterable: Value,
    take_batch: Callable[[Iterator[Value]], Value],
    start: StreamPosition,
    this_pass: Pass,
    seeds: Mapping[str, int],
) -> Generator[tuple[Value, StreamPosition], None, None]:
    """Reads a `prepared` stream, here or in a worker. `take_batch` raises `StopIteration`."""
    seeding = Seeding(seeds, this_pass.generators)
    with contextlib.ExitStack() as at_the_end:
        done = 0
        if is_stateful(iterable):
            if start["state"] is not None:
                iterable.load_state_dict(copy.deepcopy(start["state"]))
            if start["is_at_end"]:
                return
            done = start["done"]
        # These are seeded only once, since workers may rely on drawing the same order from them.
        for name, generator in own_generators(iterable, this_pass.generators).items():
            if name in seeds:
                state = _generators.state_of(generator)
                at_the_end.callback(_generators.set_state, generator, state)
                _generators.reseed(generator, seeds[name])

        end: list[bool] = []
        items = itertools.chain(
            seeding.call(0, _inspection.iterator_of, iterable), _noting_end(end)
        )
        while True:
            try:
                batch = seeding.call(done + 1, take_batch, items)
            except StopIteration:
                return
            done += 1
            if done > start["done"]:
                yield batch, position_of(iterable, done, is_at_end=bool(end))
            elif this_pass.should_leave():
                raise Interrupted


def _noting_end(end: list[bool]) -> Iterator[Value]:
    end.append(True)
    yield from ()


class IterableSource:
    """Reads a stream in the process that trains. A `loader` says how its samples are batched."""

    def __init__(
        self,
        iterable: Value,
        take_batch: Callable[[Iterator[Value]], Value] = next,
        loader: Mapping[str, Json] | None = None,
    ) -> None:
        self._iterable = iterable
        self._take_batch = take_batch
        self._loader = loader
        self._was_read = False

    def read(self, this_pass: Pass) -> Batches:
        iterable, start = self._iterable, this_pass.start
        if self._was_read and isinstance(iterable, Iterator) and not hasattr(iterable, "__dict__"):
            raise InputError(
                "a resume couldn't find its place in a generator that serves several loops or "
                "passes; give the data itself, as in run.enumerate(loader, count)"
            )
        self._was_read = True
        length = None if self._loader else length_of(iterable)
        data = dict(self._loader or {"type": type(iterable).__name__, "length": length})
        data["number of ranks"] = _ranks.count()
        this_pass.require_same_data(data)
        size = data.get("number of samples", length)
        with (
            prepared(iterable, this_pass, size, _ranks.count()),
            self._carrying_state(this_pass, size) as carried,
        ):
            seeds = this_pass.seeds_for(own_generators(iterable, this_pass.generators))
            position = start["detail"] if start else starting_with(carried)
            log_skipping(iterable, position["done"])
            batches = read_stream(iterable, self._take_batch, position, this_pass, seeds)
            with contextlib.closing(batches):
                for batch, now in batches:
                    yield (
                        batch,
                        Cursor(done=now["done"], length=length, data=data, seeds=seeds, detail=now),
                    )

    @contextlib.contextmanager
    def _carrying_state(self, this_pass: Pass, size: Value) -> Iterator[Value]:
        """Gives the state that an earlier process has left for this pass, if there is one."""
        iterable, carryover, key = self._iterable, this_pass.carryover, this_pass.key
        if not is_stateful(iterable) or hasattr(iterable, "set_epoch"):
            yield None
            return
        owner = _watch.name_of(iterable, size)
        lasting = carryover.lasting_before(key)
        taken = None if lasting and not lasting.has(iterable) else carryover.take(owner, key)
        start = carryover.start_of(owner, key)

        def left() -> Value:
            reached = this_pass.reached
            return {"state": reached["detail"]["state"] if reached else state_of(iterable)}

        with carryover.during_pass(owner, key, start, left):
            try:
                yield taken["state"] if taken else None
            finally:
                if this_pass.reached:  # The next pass is to give the batch that was held.
                    iterable.load_state_dict(copy.deepcopy(left()["state"]))

    def close(self) -> None:
        pass
