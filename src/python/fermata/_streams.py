"""Reads batches from a sequence, or from any other iterable."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import TypedDict

from fermata import _generators, _inspection, _log, _ranks
from fermata._generators import Seeding, seed_from
from fermata._inspection import length_of
from fermata._source import Batches, Cursor, Pass
from fermata._types import Value
from fermata._workers import Interrupted


class StreamPosition(TypedDict):
    done: int
    state: Value
    # A last batch that is short has found the end, where a stream may set its state back.
    is_at_end: bool


START = StreamPosition(done=0, state=None, is_at_end=False)


def is_stateful(iterable: Value) -> bool:
    return hasattr(iterable, "state_dict") and hasattr(iterable, "load_state_dict")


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
    seeding: Seeding,
    seeds: Mapping[str, int],
) -> Iterator[tuple[Value, StreamPosition]]:
    """Runs in the process that trains, or in a worker. `take_batch` raises `StopIteration`."""
    stateful = is_stateful(iterable)
    if stateful and start["is_at_end"]:
        return
    with contextlib.ExitStack() as at_the_end:
        if stateful:
            _inspection.set_epoch([iterable], this_pass.epoch)
        else:
            parts = _inspection.iterables_among(_inspection.parts_of("data", iterable))
            at_the_end.enter_context(this_pass.carryover.during_pass(parts, this_pass.epoch))
        # These are seeded once, and alike in all workers, which may rely on drawing the same order.
        for name, generator in own_generators(iterable, this_pass.generators).items():
            at_the_end.callback(_generators.set_state, generator, _generators.state_of(generator))
            _generators.reseed(generator, seeds.get(name) or seed_from(seeds["python"], name))

        done = start["done"] if stateful else 0
        if stateful and done:
            iterable.load_state_dict(copy.deepcopy(start["state"]))
        end: list[bool] = []
        items = itertools.chain(seeding.call(0, iter, iterable), _noting_end(end))
        while True:
            try:
                batch = seeding.call(done + 1, take_batch, items)
            except StopIteration:
                return
            done += 1
            if done > start["done"]:
                state = copy.deepcopy(iterable.state_dict()) if stateful else None
                yield batch, {"done": done, "state": state, "is_at_end": bool(end)}
            elif this_pass.should_leave():
                raise Interrupted


def _noting_end(end: list[bool]) -> Iterator[Value]:
    end.append(True)
    yield from ()


def seeds_from_states(generators: Mapping[str, Value], key: Value) -> dict[str, int]:
    """So a pass is repeatable if the generators that it uses were seeded, whatever the others."""
    return {name: seed_from(_generators.state_of(one), key) for name, one in generators.items()}


class IterableSource:
    def __init__(self, iterable: Value) -> None:
        self._iterable = iterable

    def read(self, this_pass: Pass) -> Batches:
        iterable, start = self._iterable, this_pass.start
        length = length_of(iterable)
        data = {
            "type": type(iterable).__name__,
            "length": length,
            "number of ranks": _ranks.count(),
        }
        this_pass.require_same_data(data)
        shared = {**_generators.on_the_host(), **this_pass.generators}
        generators = shared | own_generators(iterable, this_pass.generators)
        seeds = start["seeds"] if start else seeds_from_states(generators, this_pass.key)
        position: StreamPosition = start["detail"] if start else START
        log_skipping(iterable, position["done"])
        seeding = Seeding(seeds, this_pass.generators)
        for batch, now in read_stream(iterable, next, position, this_pass, seeding, seeds):
            yield batch, Cursor(done=now["done"], length=length, data=data, seeds=seeds, detail=now)

    def close(self) -> None:
        pass


class SequenceSource:
    def __init__(self, batches: Value) -> None:
        self._batches = batches

    def read(self, this_pass: Pass) -> Batches:
        length = len(self._batches)
        data = {"type": type(self._batches).__name__, "length": length}
        this_pass.require_same_data(data)
        for index in range(this_pass.start["done"] if this_pass.start else 0, length):
            cursor = Cursor(done=index + 1, length=length, data=data, seeds={}, detail=None)
            yield self._batches[index], cursor

    def close(self) -> None:
        pass
