"""Builds a `DataLoader`'s batches, in a worker or in the process that trains."""

import contextlib
import copy
import itertools
import types
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import NamedTuple

from fermata import _arrays, _generators, _inspection, _ranks, _streams
from fermata._carryover import Carryover
from fermata._generators import Seeding, seed_from
from fermata._source import Pass
from fermata._streams import StreamPosition
from fermata._types import Value, imported


class Plan(NamedTuple):
    """What a worker must know of a pass. It comes with each job, since workers may persist."""

    number: int
    epoch: int
    seed: int
    # For each generator of a stream's own: a hash of its state in the parent, and its seed.
    own_seeds: Mapping[str, tuple[int, int]]


class Fetcher:
    """The data set of the loader that Fermata runs in place of the user's. Its indices are jobs."""

    def __init__(self, loader: Value) -> None:
        self.dataset = loader.dataset
        self._collate = loader.collate_fn
        self._is_batched = loader.batch_sampler is not None
        self._batch_size, self._drop_last = loader.batch_size, loader.drop_last
        self._loads_batches = bool(getattr(self.dataset, "__getitems__", None))
        self._may_draw = not _runs_only_torchs_code(loader)
        self._start_as_user = loader.worker_init_fn
        self._plan_number = -1
        self._seeding: _OwnSeeding | None = None
        self._stream: Value = None
        self._carryover = Carryover()
        self._ranks = _ranks.count()
        self._persists = loader.persistent_workers
        self._collate_seeding = _OwnSeeding(self._collate, _ranks.rank(), leaving_out=self.dataset)

    def start_worker(self, worker: int) -> None:
        # The user's code expects to find its own data set there.
        object.__setattr__(_worker_info(), "dataset", self.dataset)
        if self._start_as_user:
            self._start_as_user(worker)

    def __getitem__(self, job: Value) -> Value:
        return job[0](self, *job[1:])

    def _begin(self, plan: Plan) -> bool:
        """Returns whether the pass is new."""
        is_new, self._plan_number = plan.number != self._plan_number, plan.number
        if is_new and (info := _worker_info()):
            object.__setattr__(info, "seed", plan.seed + info.id)
        return is_new

    def fetch_batch(self, plan: Plan, number: int, indices: Value) -> Value:
        if not self._may_draw:
            _generators.drop_spare_normal()
            return self._load(indices)
        if plan.number != self._plan_number or not self._seeding:
            self._begin(plan)
            _inspection.set_epoch([self.dataset], plan.epoch)
            self._seeding = _OwnSeeding((self.dataset, self._collate), plan.seed)
        return self._seeding.call(number, self._load, indices)

    def _load(self, indices: Value) -> Value:
        if not self._is_batched:
            return self._collate(self.dataset[indices])
        if self._loads_batches:
            return self._collate(self.dataset.__getitems__(indices))
        return self._collate([self.dataset[index] for index in indices])

    def _seeds_for_stream(self, plan: Plan) -> dict[str, int]:
        """They follow from the states that PyTorch and `worker_init_fn` have given this worker."""
        seeds = {}
        for name, one in (
            _generators.on_the_host() | _streams.own_generators(self.dataset, {})
        ).items():
            state = seed_from(_generators.state_of(one))
            in_parent, seed = plan.own_seeds.get(name, (None, 0))
            seeds[name] = seed if state == in_parent else seed_from(state, plan.seed)
        return seeds

    def next_in_stream(self, plan: Plan, start: StreamPosition | None, carried: Value) -> Value:
        """Returns a batch in a list, or None after the last, and the position that follows."""
        if self._begin(plan):
            assert start
            if self._stream:
                self._stream.close()
            self._carryover.load(carried)
            self._stream = self._read_stream(plan, start)
        return next(self._stream)

    def _read_stream(self, plan: Plan, position: StreamPosition) -> Value:
        carryover = self._carryover
        this_pass = Pass(plan.epoch, (plan.seed, 0), None, carryover, should_leave=lambda: False)

        def with_carryover(position: StreamPosition) -> Value:
            return position | {"carryover": carryover.saved() if self._persists else None}

        with contextlib.ExitStack() as at_the_end:
            watch = at_the_end.enter_context(
                _streams.prepared(self.dataset, this_pass, None, self._ranks)
            )
            # The worker reads ahead, but its next pass goes on from what the training has taken.
            at_the_end.callback(watch.undo)
            seeds = self._seeds_for_stream(plan)
            batches = _streams.read_stream(
                self.dataset, self.take_batch, position, this_pass, seeds
            )
            done = position["done"]
            for batch, now in at_the_end.enter_context(contextlib.closing(batches)):
                if done == position["done"]:
                    watch.stop_searching()
                done = now["done"]
                yield [batch], with_carryover(now)
            end = with_carryover(_streams.position_of(self.dataset, done, is_at_end=True))
            yield from itertools.repeat((None, end))

    def skip_turn(self) -> None:
        pass

    def take_batch(self, samples: Iterator[Value]) -> Value:
        # The stream's reader has given PyTorch a seed for this batch.
        number = imported("torch").initial_seed() % 2**56
        if self._is_batched:
            batch = list(itertools.islice(samples, self._batch_size))
            if not batch or (self._drop_last and len(batch) < self._batch_size):
                raise StopIteration
        else:
            batch = next(samples)
        if isinstance(self._collate, types.FunctionType):
            return self._collate(batch)
        return self._collate_seeding.call(number, self._collate, batch)


class _OwnSeeding:
    """A `Seeding` that takes in the generators among an object's attributes.

    The object may make one only when it is first used. The first batch is then built again.
    """

    def __init__(self, root: Value, seed: int, leaving_out: Value = None) -> None:
        self._root, self._seed, self._leaving_out = root, seed, leaving_out
        self._seeding: Seeding | None = None

    def call(self, number: int, work: Callable[[Value], Value], items: Value) -> Value:
        if self._seeding:
            return self._seeding.call(number, work, items)
        before, spare = self._own(), _copy_of_items(items)
        self._seeding = self._seeding_of(before)
        batch = self._seeding.call(number, work, items)
        if (after := self._own()).keys() == before.keys():
            return batch
        self._seeding = self._seeding_of(after)
        return self._seeding.call(number, work, spare)

    def _own(self) -> dict[str, Value]:
        parts = _inspection.parts_of("data", self._root, [self._leaving_out])
        return _inspection.generators_among(parts)

    def _seeding_of(self, own: Mapping[str, Value]) -> Seeding:
        names = (*_generators.on_the_host(), *own)
        return Seeding({name: seed_from(self._seed, name) for name in names}, own)


def _copy_of_items(items: Value) -> Value:
    """A `collate_fn` may change its samples. Objects of other classes may refuse to be copied."""
    if type(items) in (list, tuple):
        return type(items)(map(_copy_of_items, items))
    if isinstance(items, MutableMapping):
        copied = copy.copy(items)
        copied.update({key: _copy_of_items(value) for key, value in items.items()})
        return copied
    return _arrays.copy_of(items) if _arrays.is_array(items) else items


def _runs_only_torchs_code(loader: Value) -> bool:
    """Such a loader draws no random number for a batch, and seeding would be most of its cost."""
    data, dataset = imported("torch.utils.data"), loader.dataset
    while type(dataset) is data.Subset:
        dataset = dataset.dataset
    is_in_memory = type(dataset) in (data.TensorDataset, list, range) or _arrays.is_array(dataset)
    return is_in_memory and loader.collate_fn is data.default_collate


def _worker_info() -> Value:
    return imported("torch.utils.data").get_worker_info()


def start_worker(worker: int) -> None:
    _worker_info().dataset.start_worker(worker)


def unchanged(batch: Value) -> Value:
    return batch
