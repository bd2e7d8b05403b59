"""Reads a user's `DataLoader` so that a batch depends only on the seed, epoch, rank and number."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence

from fermata import (
    _arrays,
    _fetching,
    _generators,
    _inspection,
    _ranks,
    _sample_order,
    _streams,
    _workers,
)
from fermata._fetching import Fetcher, Plan
from fermata._generators import Seeding, seed_from
from fermata._inspection import length_of
from fermata._source import Batches, Cursor, Pass, Source
from fermata._streams import IterableSource, SequenceSource, StreamPosition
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


def source_for(batches: Value) -> Source:
    if is_a(batches, "tqdm", "tqdm"):
        return ProgressBarSource(batches)
    if is_a(batches, "torch.utils.data", "DataLoader"):
        iterates_as = type(batches).__iter__.__qualname__
        if iterates_as in ("DataLoader.__iter__", "StatefulDataLoader.__iter__"):
            return LoaderSource(batches)
    if isinstance(batches, Sequence) or _arrays.is_array(batches):
        return SequenceSource(batches)
    return IterableSource(batches)


class ProgressBarSource:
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
        self._fetcher = Fetcher(loader)
        self._jobs = _Jobs()
        self._inner: Value = None
        self._numbers = itertools.count()

    def read(self, this_pass: Pass) -> Batches:
        is_stream = is_a(self._loader.dataset, "torch.utils.data", "IterableDataset")
        return self._read_stream(this_pass) if is_stream else self._read_samples(this_pass)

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
        }

    def _seeds(self, this_pass: Pass, own: dict[str, Value]) -> dict[str, int]:
        if this_pass.start:
            return this_pass.start["seeds"]
        base = self._base_seed()
        shared = {name: seed_from(base, this_pass.key, name) for name in _generators.on_the_host()}
        return shared | _streams.seeds_from_states(own, this_pass.key)

    def _read_samples(self, this_pass: Pass) -> Batches:
        loader, start = self._loader, this_pass.start
        done = start["done"] if start else 0
        sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        parts = _inspection.parts_of("sampler", sampler, [loader.dataset])
        own = _inspection.generators_among(parts) | dict(this_pass.generators)
        seeds = self._seeds(this_pass, own)
        seeding = Seeding(seeds, own)
        _inspection.set_epoch([loader.dataset], this_pass.epoch)
        samplers = _inspection.iterables_among(parts)
        with this_pass.carryover.during_pass(samplers, this_pass.epoch, loader.dataset):
            data = self._describe()
            division = _sample_order.division_for(loader, start and start["detail"], done)
            if division and start and start["detail"]:
                this_pass.require_same_data(data, "type", "number of samples")
            else:
                this_pass.require_same_data(data)
            if division and division["first_batch"]:
                rest = _sample_order.rest_of_epoch(loader, division, seeding)
                length: int | None = division["first_batch"] + len(rest)
                order = iter(rest[done - division["first_batch"] :])
            else:
                length = length_of(sampler)
                order = _sample_order.draw(sampler, seeding, done, this_pass.should_leave)
            plan = Plan(
                next(self._numbers), this_pass.epoch, seed_from(seeds["torch"], _ranks.rank()), {}
            )
            jobs = ((Fetcher.fetch_batch, plan, *job) for job in enumerate(order, done))
            with contextlib.closing(self._run(jobs, this_pass)) as batches:
                for number, batch in enumerate(batches, done + 1):
                    yield (
                        batch,
                        Cursor(done=number, length=length, data=data, seeds=seeds, detail=division),
                    )

    def _read_stream(self, this_pass: Pass) -> Batches:
        """Each worker has its own copy of the stream, and they take turns."""
        loader, start = self._loader, this_pass.start
        data = self._describe() | {"number of workers": loader.num_workers}
        this_pass.require_same_data(data)
        own = _streams.own_generators(loader.dataset, {})
        seeds = self._seeds(this_pass, own)
        plan = Plan(
            next(self._numbers),
            this_pass.epoch,
            seeds["torch"],
            {name: seeds[name] for name in own if name in seeds},
        )
        positions = list(
            start["detail"]["positions"] if start else [_streams.START] * max(loader.num_workers, 1)
        )
        done, turn = (start["done"], start["detail"]["turn"]) if start else (0, 0)
        _streams.log_skipping(loader.dataset, done)

        if loader.num_workers == 0:
            stream = self._fetcher.stream(plan, positions[0], this_pass)
            results: Value = ((0, self._pin(batch), position) for batch, position in stream)
        else:
            results = self._take_turns(plan, list(positions), turn, this_pass)
        with contextlib.closing(results):
            for worker, batch, position in results:
                done += 1
                positions[worker] = position
                detail = {"positions": list(positions), "turn": (worker + 1) % len(positions)}
                yield batch, Cursor(done=done, length=None, data=data, seeds=seeds, detail=detail)

    def _take_turns(
        self, plan: Plan, starts: list[StreamPosition], turn: int, this_pass: Pass
    ) -> Iterator[Value]:
        """PyTorch hands out jobs in turn from worker 0, so those before `turn` first skip one."""
        count = len(starts)
        is_persistent = self._loader.persistent_workers
        carried = this_pass.carryover.values if is_persistent else {}
        jobs = itertools.chain(
            [(Fetcher.skip_turn,)] * turn,
            [
                (Fetcher.next_in_stream, plan, starts[(turn + n) % count], carried)
                for n in range(count)
            ],
            itertools.repeat((Fetcher.next_in_stream, plan, None, None)),
        )
        ended = set()
        with contextlib.closing(self._run(jobs, this_pass)) as results:
            for number, (batch, position) in enumerate(itertools.islice(results, turn, None), turn):
                if batch:
                    yield number % count, batch[0], position
                    continue
                ended.add(number % count)
                if len(ended) == count:
                    this_pass.carryover.values.update(position if is_persistent else {})
                    return

    def _pin(self, batch: Value) -> Value:
        if not self._loader.pin_memory or not imported("torch").cuda.is_available():
            return batch
        return imported("torch.utils.data._utils.pin_memory").pin_memory(batch)

    def _run(self, jobs: Iterable[Value], this_pass: Pass) -> Value:
        if self._loader.num_workers == 0:
            return (self._pin(self._fetcher[job]) for job in jobs)
        return self._run_in_workers(jobs, this_pass)

    def _run_in_workers(self, jobs: Iterable[Value], this_pass: Pass) -> Iterator[Value]:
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
        self._inner.generator.manual_seed(self._base_seed())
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
