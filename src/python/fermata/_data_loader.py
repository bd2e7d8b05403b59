"""Reads a user's `DataLoader` so that a batch depends only on the seed, epoch, rank and number."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator

from fermata import (
    _fetching,
    _generators,
    _inspection,
    _ranks,
    _sample_order,
    _streams,
    _watch,
    _workers,
)
from fermata._carryover import Values
from fermata._fetching import Fetcher, Plan
from fermata._generators import PrivateGenerators, seed_from
from fermata._inspection import length_of
from fermata._source import Batches, Cursor, Pass, looking_ahead
from fermata._streams import IterableSource, StreamPosition
from fermata._types import Json, Value, imported, is_a
from fermata.errors import InputError

# The inner loader takes these from the user's.
_OPTIONS = [
    "num_workers",
    "pin_memory",
    "timeout",
    "multiprocessing_context",
    "prefetch_factor",
    "persistent_workers",
]


class _Jobs:
    """The sampler of the inner loader, which keeps it for all passes."""

    of_this_pass: Iterable[Value] = ()

    def __iter__(self) -> Iterator[Value]:
        return iter(self.of_this_pass)


class LoaderSource:
    def __init__(self, loader: Value) -> None:
        if not getattr(loader, "in_order", True):
            raise InputError("a DataLoader with in_order=False can't be resumed exactly")
        self._loader = loader
        self._is_stream = is_a(loader.dataset, "torch.utils.data", "IterableDataset")
        self._fetcher = Fetcher(loader)
        self._jobs = _Jobs()
        self._inner: Value = None
        self._numbers = itertools.count()

    def read(self, this_pass: Pass) -> Batches:
        loader = self._loader
        if not self._is_stream:
            return self._read_samples(this_pass)
        if loader.num_workers > 0:
            batches = self._read_streams(this_pass)
            if loader.persistent_workers:
                return looking_ahead(batches, this_pass, lambda _: True)
            return batches
        source = IterableSource(
            loader.dataset,
            lambda samples: self._pin(self._fetcher.take_batch(samples)),
            self._describe(),
        )
        return source.read(this_pass)

    def close(self) -> None:
        if self._inner is not None and self._inner._iterator is not None:
            _workers.end(self._inner._iterator)
        self._inner = None

    def _base_seed(self) -> int:
        return int((self._loader.generator or imported("torch").default_generator).initial_seed())

    def _describe(self) -> dict[str, Json]:
        return {
            "type": type(self._loader.dataset).__name__,
            "number of samples": length_of(self._loader.dataset),
            "batch size": self._loader.batch_size,
            "number of ranks": _ranks.count(),
        } | ({"number of workers": self._loader.num_workers} if self._is_stream else {})

    def _plan(self, this_pass: Pass, *key: int, own_seeds: Value = None) -> Plan:
        seed = seed_from(self._base_seed(), this_pass.key, *key)
        return Plan(next(self._numbers), this_pass.epoch, seed, own_seeds or {})

    def _read_samples(self, this_pass: Pass) -> Batches:
        loader, start = self._loader, this_pass.start
        done = start["done"] if start else 0
        sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        _inspection.set_epoch([loader.dataset], this_pass.epoch)
        data = self._describe()
        size = data["number of samples"]
        with _watch.Watch(sampler, this_pass, size, _ranks.count(), loader.dataset).during_pass():
            parts = _inspection.parts_of("sampler", sampler, [loader.dataset])
            own = _inspection.generators_among(parts) | dict(this_pass.generators)
            seeds = this_pass.seeds_for(own)
            generators = PrivateGenerators(seeds, own)
            samplers = _inspection.iterables_among(parts)
            division = _sample_order.division_for(loader, start and start["detail"], done)
            if division and start and start["detail"]:
                this_pass.require_same_data(data, "type", "number of samples")
            else:
                this_pass.require_same_data(data)
            if division and division["first_batch"]:
                rest = _sample_order.rest_of_epoch(loader, division, generators)
                length: int | None = division["first_batch"] + len(rest)
                order = iter(rest[done - division["first_batch"] :])
            else:
                length = length_of(sampler)
                order = _sample_order.draw(
                    sampler, samplers, generators, done, this_pass.should_leave
                )
            plan = self._plan(this_pass, _ranks.rank())
            jobs = ((Fetcher.fetch_batch, plan, *job) for job in enumerate(order, done))
            with contextlib.closing(self._run(jobs, plan, this_pass)) as batches:
                for number, batch in enumerate(batches, done + 1):
                    yield (
                        batch,
                        Cursor(done=number, length=length, data=data, seeds=seeds, detail=division),
                    )

    def _read_streams(self, this_pass: Pass) -> Batches:
        """Each worker has its own copy of the stream, and they take turns."""
        loader, start = self._loader, this_pass.start
        data, count = self._describe(), loader.num_workers
        this_pass.require_same_data(data)
        own = _streams.own_generators(loader.dataset, {})
        seeds = this_pass.seeds_for(own)
        own_seeds = {
            name: (seed_from(_generators.state_of(one)), seeds[name])
            for name, one in own.items()
            if name in seeds
        }
        plan = self._plan(this_pass, own_seeds=own_seeds)
        owner = _watch.name_of(loader.dataset, data["number of samples"])
        carried = this_pass.carryover.start_of(owner, this_pass.key)
        earlier = carried.get("workers", []) if loader.persistent_workers else []
        beginnings = [*earlier, *[_streams.starting_with(None)] * count][:count]
        positions = list(beginnings)
        done, turn = 0, 0
        if start:
            done, turn, positions = (
                start["done"],
                start["detail"]["turn"],
                list(start["detail"]["positions"]),
            )
        _streams.log_skipping(loader.dataset, done)

        # PyTorch hands out jobs in turn from worker 0, so those before `turn` first skip one.
        jobs = itertools.chain(
            [(Fetcher.skip_turn,)] * turn,
            [
                (Fetcher.next_in_stream, plan, positions[n], beginnings[n]["carryover"])
                for n in (*range(turn, count), *range(turn))
            ],
            itertools.repeat((Fetcher.next_in_stream, plan, None, None)),
        )
        ended = set()
        with (
            this_pass.carryover.during_pass(
                owner, this_pass.key, carried, lambda: self._left_by_workers(this_pass, positions)
            ),
            contextlib.closing(self._run(jobs, plan, this_pass)) as results,
        ):
            for number, (batch, position) in enumerate(itertools.islice(results, turn, None), turn):
                positions[number % count] = position
                if batch:
                    done += 1
                    detail = {"positions": list(positions), "turn": (number + 1) % count}
                    yield (
                        batch[0],
                        Cursor(done=done, length=None, data=data, seeds=seeds, detail=detail),
                    )
                    continue
                ended.add(number % count)
                if len(ended) == count:
                    return

    def _left_by_workers(self, this_pass: Pass, positions: list[StreamPosition]) -> Values:
        """Only a worker that persists goes on from its last pass."""
        if this_pass.reached:
            positions = this_pass.reached["detail"]["positions"]
        starts = [_streams.start_after(self._loader.dataset, one) for one in positions]
        has_values = any(one["state"] is not None or one["carryover"] for one in starts)
        return {"workers": starts} if self._loader.persistent_workers and has_values else {}

    def _pin(self, batch: Value) -> Value:
        if not self._loader.pin_memory or not imported("torch").cuda.is_available():
            return batch
        return imported("torch.utils.data._utils.pin_memory").pin_memory(batch)

    def _run(self, jobs: Iterable[Value], plan: Plan, this_pass: Pass) -> Value:
        if self._loader.num_workers == 0:
            batches = (job[0](self._fetcher, *job[1:]) for job in jobs)
            return (self._pin(batch) for batch in batches) if self._loader.pin_memory else batches
        return self._run_in_workers(jobs, plan, this_pass)

    def _run_in_workers(
        self, jobs: Iterable[Value], plan: Plan, this_pass: Pass
    ) -> Iterator[Value]:
        import torch

        loader = self._loader
        self._jobs.of_this_pass = jobs
        if self._inner is None:
            self._inner = torch.utils.data.DataLoader(
                self._fetcher,
                batch_size=None,
                sampler=self._jobs,
                collate_fn=_fetching.unchanged,
                worker_init_fn=_fetching.start_worker,
                generator=torch.Generator(),
                **{name: getattr(loader, name) for name in _OPTIONS},
            )
        # A worker that persists must start alike in whichever epoch a process begins.
        self._inner.generator.manual_seed(
            self._base_seed() if loader.persistent_workers else plan.seed
        )
        iterator = iter(self._inner)
        _workers.wait_only_until(iterator, this_pass.should_leave)
        try:
            while True:
                _generators.drop_spare_normal()
                try:
                    batch = next(iterator)
                except StopIteration:
                    return
                yield batch
        finally:
            if not loader.persistent_workers:
                _workers.end(iterator)
