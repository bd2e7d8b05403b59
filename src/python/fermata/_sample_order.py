"""Draws the indices of a `DataLoader`'s batches, from any position and for any number of ranks."""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypedDict

from fermata._generators import PrivateGenerators
from fermata._inspection import iterator_of
from fermata._types import Value, is_a
from fermata._workers import Interrupted

# A sampler may be endless, so at most this many of its batches are drawn at a time.
_CHUNK = 1024


class Division(TypedDict):
    """How a `DistributedSampler`'s epoch is divided, since its number of ranks last changed."""

    ranks: int
    batch_size: int
    # The batches that each rank had done by then, and the samples that all had taken.
    first_batch: int
    samples_taken: int


def draw(
    sampler: Value,
    parts: Sequence[Value],
    generators: PrivateGenerators,
    skip: int,
    should_leave: Callable[[], bool],
) -> Iterator[Value]:
    """Skipping draws the earlier indices again, but loads no sample."""
    # A user's own sampler may follow the training, so it isn't asked ahead of time.
    is_fixed = all(type(part).__module__.startswith(("torch.", "accelerate.")) for part in parts)
    indices = generators.call(iterator_of, sampler)
    for done in range(0, skip, _CHUNK):
        if done and should_leave():
            raise Interrupted
        generators.call(list, itertools.islice(indices, min(_CHUNK, skip - done)))
    # A resume draws as far ahead as an undisturbed run.
    size = _CHUNK if is_fixed else 1
    chunk: list[Value] = generators.call(list, itertools.islice(indices, size - skip % size))
    while chunk:
        yield from chunk
        chunk = generators.call(list, itertools.islice(indices, size))


def divisible_sampler(loader: Value) -> Value:
    """Returns the loader's `DistributedSampler`, if its batches are plain runs of that one's."""
    batches = loader.batch_sampler
    is_plain = type(batches).__name__ == "BatchSampler" and is_a(
        batches, "torch.utils.data", "BatchSampler"
    )
    if is_plain and is_a(batches.sampler, "torch.utils.data", "DistributedSampler"):
        return batches.sampler
    return None


def division_for(loader: Value, earlier: Division | None, done: int) -> Division | None:
    if (sampler := divisible_sampler(loader)) is None:
        return None
    ranks, size = sampler.num_replicas, loader.batch_sampler.batch_size
    if earlier is None:
        return {"ranks": ranks, "batch_size": size, "first_batch": 0, "samples_taken": 0}
    if (ranks, size) == (earlier["ranks"], earlier["batch_size"]):
        return earlier
    # The ranks take the samples in turns, so those that are done are the start of the whole order.
    taken = (done - earlier["first_batch"]) * earlier["batch_size"] * earlier["ranks"]
    taken += earlier["samples_taken"]
    return {"ranks": ranks, "batch_size": size, "first_batch": done, "samples_taken": taken}


def rest_of_epoch(
    loader: Value, division: Division, generators: PrivateGenerators
) -> list[list[int]]:
    """Returns this rank's batches from `first_batch` on. All ranks get equally many."""
    sampler = divisible_sampler(loader)
    whole = copy.copy(sampler)
    whole.num_replicas, whole.rank = 1, 0
    whole.num_samples = whole.total_size = len(sampler.dataset)
    order: list[int] = generators.call(list, whole)
    rest = order[division["samples_taken"] :]
    ranks, size = division["ranks"], division["batch_size"]
    if sampler.drop_last:
        del rest[len(rest) - len(rest) % ranks :]
    steps, left_over = divmod(len(rest), ranks * size)
    steps += left_over > 0 and not loader.batch_sampler.drop_last
    mine = rest[sampler.rank :: ranks]
    # Only a rank that would have no last batch repeats a sample.
    return [mine[step * size : (step + 1) * size] or rest[:1] for step in range(steps)]
