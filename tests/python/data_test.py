"""A user's own loader gives the same batches however often it is resumed."""

import itertools
import os
import random
import signal
import time

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from children import bits_of, expect_exact, finish, start, stop
from small_task import Data, sample
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    IterableDataset,
    WeightedRandomSampler,
    get_worker_info,
)
from tqdm import tqdm

import fermata


class Buckets:
    """Shuffles its own list with its own generator, and counts its passes."""

    def __init__(self):
        self.batches, self.draw, self.passes = (
            [[n, n + 1] for n in range(0, 20, 2)],
            random.Random(5),
            0,
        )

    def __len__(self):
        return len(self.batches)

    def __iter__(self):
        self.draw.shuffle(self.batches)
        yield from ([index + self.passes for index in batch] for batch in self.batches)
        self.passes += 1


class Endless:
    def __iter__(self):
        while True:
            yield random.randrange(40)


class WithOwnGenerator(Data):
    def __init__(self):
        super().__init__()
        self.transforms = [{"draw": np.random.default_rng(1)}]

    def __getitem__(self, index):
        return sample(index) | {"x": self.transforms[0]["draw"].random()}


class Stream(IterableDataset):
    """Its workers have unequal shares."""

    def __init__(self):
        self.order, self.passes = list(range(37)), 0

    def share(self):
        info = get_worker_info()
        return [n for n in self.order if not info or (n % 3 > 0) == info.id]

    def __iter__(self):
        self.passes += 1
        random.shuffle(self.order)
        return (sample(index + self.passes) for index in self.share())


class StatefulStream(Stream):
    position = 0

    def __iter__(self):
        for index in self.share()[self.position :]:
            self.position += 1
            yield sample(index)
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, saved):
        self.position = saved["position"]


class EndlessCounter(IterableDataset):
    def __init__(self):
        self.count = 0

    def __iter__(self):
        while True:
            self.count += 1
            yield self.count

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, saved):
        self.count = saved["count"]


class Draws(IterableDataset):
    def __iter__(self):
        return iter([[random.random(), self.draw.random(), self.shared.random()]])


class Shuffled:
    def __iter__(self):
        return iter(np.random.permutation(30).reshape(10, 3))


def reader_of(make_loader, count=None):
    def job(folder, tick):
        seen, loader = [], make_loader()
        run = fermata.Run(folder, save_every=3, seen=seen)
        for epoch in run.epochs(3):
            for i, batch in run.enumerate(loader, count):
                tick()
                seen.append([epoch, i, bits_of(batch), np.random.randn(), torch.rand(()).item()])
        return seen

    return job


def indices_in(seen, epoch):
    batches = (
        np.frombuffer(batch["index"][2], np.int64) for its, _, batch, *_ in seen if its == epoch
    )
    return np.concatenate(list(batches)).tolist()


LOADERS = {
    "workers": lambda: DataLoader(Data(), 4, shuffle=True, num_workers=2),
    "persistent": lambda: DataLoader(
        Data(), 4, shuffle=True, num_workers=2, persistent_workers=True
    ),
    "weighted": lambda: DataLoader(Data(), 4, sampler=WeightedRandomSampler(range(40), 40)),
    "generator": lambda: DataLoader(
        Data(), 4, shuffle=True, generator=torch.Generator().manual_seed(9)
    ),
    "buckets": lambda: DataLoader(Data(), batch_sampler=Buckets()),
    "unbatched": lambda: DataLoader(Data(8), None, shuffle=True),
    "own generator": lambda: DataLoader(WithOwnGenerator(), 4, num_workers=1),
    "stream": lambda: DataLoader(Stream(), 4),
    "stream in workers": lambda: DataLoader(Stream(), 4, num_workers=2),
    "stream in persistent workers": lambda: DataLoader(
        Stream(), 4, num_workers=2, persistent_workers=True
    ),
    "stateful": lambda: DataLoader(StatefulStream(), 4, drop_last=True),
    "stateful in workers": lambda: DataLoader(StatefulStream(), 4, num_workers=2),
    "progress bar": lambda: tqdm(DataLoader(Data(), 4, shuffle=True)),
    "iterable": Shuffled,
    "list": lambda: list(range(9)),
}


@pytest.mark.parametrize("kind", LOADERS)
def test_a_loader_resumes_exactly(tmp_path, kind):
    log = expect_exact(reader_of(LOADERS[kind]), tmp_path)
    assert ("since it has no state_dict" in log) == (
        kind.startswith("stream") or kind == "iterable"
    )


def test_hugging_faces_masking_with_a_seed_resumes_exactly(tmp_path):
    words = tokenizers.models.WordLevel({str(word): word for word in range(9)})
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), mask_token="0", pad_token="1"
    )

    def loader():
        masking = transformers.DataCollatorForLanguageModeling(tokenizer, seed=1)
        return DataLoader([list(range(2, 9)) * 3] * 8, 2, collate_fn=masking)

    expect_exact(reader_of(loader), tmp_path)


def test_an_endless_sampler_resumes_exactly(tmp_path):
    expect_exact(reader_of(lambda: DataLoader(Data(), 4, sampler=Endless()), count=7), tmp_path)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stream_goes_on_from_one_epoch_to_the_next(tmp_path, workers):
    job = reader_of(
        lambda: DataLoader(
            EndlessCounter(), 2, num_workers=workers, persistent_workers=workers > 0
        ),
        count=4,
    )
    whole = finish(job, tmp_path / "whole").result
    assert np.frombuffer(whole[-1][2][2], np.int64).tolist() == ([11, 12] if workers else [23, 24])
    for _ in range(2):
        stop(job, tmp_path / "stopped", 4)
    assert finish(job, tmp_path / "stopped").result == whole


def test_a_stream_without_a_state_goes_on_from_its_offset(tmp_path):
    class Windows:
        def __init__(self):
            self.offset = 0

        def __iter__(self):
            self.offset += 3
            return iter(range(self.offset - 3, self.offset))

    for tick in 5, 1:
        stop(reader_of(Windows), tmp_path, tick)
    assert [batch for _, _, batch, *_ in finish(reader_of(Windows), tmp_path).result] == list(
        range(9)
    )


def test_workers_generators_agree_or_differ_as_they_would_without_a_run(tmp_path):
    def seed_worker(worker):
        get_worker_info().dataset.draw = np.random.default_rng(get_worker_info().seed)

    def job(folder, tick):
        data, run = Draws(), fermata.Run(folder)
        data.draw, data.shared = random.Random(1), random.Random(1)
        loader = DataLoader(data, None, num_workers=2, worker_init_fn=seed_worker)
        return [batch for _ in run.epochs(2) for _, batch in run.enumerate(loader)]

    assert [len(set(draws)) for draws in zip(*finish(job, tmp_path).result, strict=True)] == [
        4,
        4,
        2,
    ]


def test_loops_with_a_count_give_a_sampler_a_new_epoch_for_each_pass(tmp_path):
    def loader():
        return DataLoader(Data(), 8, sampler=DistributedSampler[int](Data(), 1, 0))

    expect_exact(reader_of(loader, count=7), tmp_path)
    seen = finish(reader_of(loader, count=7), tmp_path / "run").result
    assert len({batch["index"][2] for _, _, batch, *_ in seen}) == 21


def test_a_sampler_or_a_stream_may_follow_the_training(tmp_path):
    class Following(IterableDataset):
        def __init__(self):
            self.newest = [0]

        def __iter__(self):
            return (self.newest[0] for _ in range(3))

    for is_sampler in False, True:
        source, run, seen = Following(), fermata.Run(tmp_path / str(is_sampler)), []
        loader = DataLoader(range(9), sampler=source) if is_sampler else DataLoader(source)
        for _ in run.epochs(2):
            for _, batch in run.enumerate(loader):
                seen.append(batch.item())
                source.newest[0] += 1
        assert seen == list(range(6))


def test_a_generator_that_serves_several_loops_is_refused(tmp_path):
    def job(folder, tick):
        run, batches = fermata.Run(folder), itertools.count()
        for _ in run.epochs(2):
            list(run.enumerate(batches, 3))

    ending = start(job, tmp_path)
    assert (ending.status, "give the data itself" in ending.log) == (2, True)


def test_the_batches_are_the_same_for_any_workers_and_differ_between_epochs(tmp_path):
    def job_with(**options):
        return reader_of(lambda: DataLoader(Data(), 4, shuffle=True, **options))

    alone = finish(job_with(), tmp_path / "alone").result
    assert sorted(indices_in(alone, 0)) == sorted(indices_in(alone, 1)) == list(range(40))
    assert indices_in(alone, 0) != indices_in(alone, 1)
    assert len({batch["x"][2] for _, _, batch, *_ in alone}) == 30
    stop(job_with(num_workers=3), tmp_path / "mixed", 7)
    spawned = job_with(num_workers=1, multiprocessing_context="spawn", persistent_workers=True)
    stop(spawned, tmp_path / "mixed", 8)
    assert finish(job_with(num_workers=2), tmp_path / "mixed").result == alone


def test_a_stream_gives_each_sample_once_and_a_sampler_goes_on_from_its_last_pass(tmp_path):
    seen = finish(reader_of(LOADERS["stateful in workers"]), tmp_path / "stream").result
    assert sorted(indices_in(seen, 1)) == list(range(37))
    seen = finish(reader_of(LOADERS["buckets"]), tmp_path / "buckets").result
    assert sorted(indices_in(seen, 2)) == list(range(2, 22))


@pytest.mark.parametrize("stateful_stream", [False, True])
def test_a_resume_loads_no_sample_again(tmp_path, stateful_stream):
    def job(folder, tick):
        loaded = []

        def collate(samples):
            loaded.extend(int(one["index"]) for one in samples)

        data = StatefulStream() if stateful_stream else Data(37)
        for _ in fermata.Run(folder).enumerate(DataLoader(data, 1, collate_fn=collate)):
            tick()
        return loaded

    stop(job, tmp_path, 30)
    assert finish(job, tmp_path).result == list(range(30, 37))


def test_a_worker_finds_the_users_data_set(tmp_path):
    def job(folder, tick):
        def lengthen(_):
            get_worker_info().dataset.length += 1

        loader = DataLoader(
            Data(2),
            num_workers=1,
            worker_init_fn=lengthen,
            collate_fn=lambda _: len(get_worker_info().dataset),
        )
        return [length for _, length in fermata.Run(folder).enumerate(loader)]

    assert finish(job, tmp_path).result == [3, 3]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR2])
def test_the_workers_of_a_loader_that_the_run_never_sees_outlast_a_signal(tmp_path, number):
    def job(folder, tick):
        for _ in fermata.Run(folder).steps(2):
            for _ in DataLoader(Data(), 2, num_workers=2):
                tick()

    ending = start(job, tmp_path, {1: number})
    assert (ending.status, ending.ticks) == (128 + number, 20), ending.log


class Stuck(Data):
    def __getitem__(self, index):
        while index >= 2:
            os.kill(os.getppid(), self.signal)
            time.sleep(1000)
        return index


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stuck_worker_neither_holds_up_a_stop_nor_outlives_its_parent(tmp_path, number):
    def job(folder, tick):
        data = Stuck()
        data.signal = number
        for _ in fermata.Run(folder).enumerate(DataLoader(data, num_workers=1)):
            tick()

    assert start(job, tmp_path).status == (143 if number == signal.SIGTERM else -number)


def test_a_stop_ends_the_skipping_of_a_stream(tmp_path):
    def job(folder, tick):
        for _ in fermata.Run(folder).enumerate(tick() for _ in itertools.count()):
            pass

    stop(job, tmp_path, 50)
    ending = stop(job, tmp_path, 5)
    assert (ending.ticks, "at update 49;" in ending.log) == (5, True), ending.log


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (lambda: DataLoader(Data(41), 4), "its number of samples was 40, and is now 41"),
        (lambda: DataLoader(Data(), 5), "its batch size was 4, and is now 5"),
        (
            lambda: DataLoader(WithOwnGenerator(), 4),
            "its type was Data, and is now WithOwnGenerator",
        ),
        (lambda: DataLoader(Data(), 4, num_workers=1, in_order=False), "in_order=False"),
    ],
)
def test_changed_data_is_refused_and_nothing_is_lost(tmp_path, changed, message):
    job = reader_of(lambda: DataLoader(Data(), 4))
    stop(job, tmp_path, 4)
    ending = start(reader_of(changed), tmp_path)
    assert (ending.status, ending.ticks, message in ending.log) == (2, 0, True), ending.log
    assert finish(job, tmp_path).ticks == 26
