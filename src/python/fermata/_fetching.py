"""Builds a `DataLoader`'s batches, in a worker or in the process that trains."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fermata import _arrays, _generators, _inspection, _streams
from fermata._generators import Seeding, seed_from
from fermata._inspection import Carryover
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
        self._seeding: Seeding | None = None
        self._stream: Value = None
        self._carryover = Carryover()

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
            parts = _inspection.parts_of("data", (self.dataset, self._collate))
            own = _inspection.generators_among(parts)
            names = (*_generators.on_the_host(), *own)
            self._seeding = Seeding({name: seed_from(plan.seed, name) for name in names}, own)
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
        """Returns a batch in a list and the position after it, or None and what the pass leaves."""
        if self._begin(plan):
            assert start
            if self._stream:
                self._stream.close()
            else:
                self._carryover = Carryover(carried)
            this_pass = Pass(plan.epoch, None, None, self._carryover, should_leave=lambda: False)
            seeds = self._seeds_for_stream(plan)
            self._stream = _streams.read_stream(
                self.dataset, self.take_batch, start, this_pass, seeds
            )
        for batch, position in self._stream:
            return [batch], position
        return None, {
            "state": _streams.state_after_pass(self.dataset),
            "carryover": self._carryover.values,
        }

    def skip_turn(self) -> None:
        pass

    def take_batch(self, samples: Iterator[Value]) -> Value:
        if not self._is_batched:
            return self._collate(next(samples))
        batch = list(itertools.islice(samples, self._batch_size))
        if not batch or (self._drop_last and len(batch) < self._batch_size):
            raise StopIteration
        return self._collate(batch)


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
